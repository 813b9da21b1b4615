#include "ir/rewrite.h"

#include "ir/error.h"
#include "ir/regions.h"

namespace frit {
namespace {

struct AttributeKey {
  std::string operator()(const Dim &dim) const { return dim.text(); }
  // Exact, and tells -0 from 0.
  std::string operator()(double real) const { return fmt::format("{:a}", real); }
  std::string operator()(const std::string &text) const { return text; }
  std::string operator()(const Shape &dims) const { return text_of(dims); }
  std::string operator()(const Tensor &tensor) const {
    const auto bytes = tensor.bytes();
    return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
  }
};

}  // namespace

std::string key_of(const Node &node) {
  std::string key = fmt::format("{} {}", name_of(node.op), signature_of(node));
  for (const Value operand : node.operands) {
    key += fmt::format(" %{}", operand);
  }
  for (const auto &[name, attribute] : node.attributes) {
    const std::string value = std::visit(AttributeKey(), attribute);
    key += fmt::format(" {}={}:", name, value.size()) + value;
  }
  return key;
}

Node with_operands(Node node, const std::vector<Value> &renamed) {
  for (Value &operand : node.operands) {
    operand = renamed[operand];
  }
  return node;
}

void copy_results(const Graph &from, Graph &to, const std::vector<Value> &renamed) {
  for (const NamedValue &output : from.outputs) {
    to.outputs.push_back({output.name, renamed[output.value]});
  }
  for (const NamedValue &update : from.updates) {
    to.updates.push_back({update.name, renamed[update.value]});
  }
}

Graph rewrite(const Graph &graph, const Rule &rule) {
  Graph result;
  std::vector<Value> renamed;
  for (Value value = 0; value < graph.size(); ++value) {
    Node node = with_operands(graph[value], renamed);
    const std::optional<Value> replacement = rule(result, node, value);
    if (!replacement) {
      renamed.push_back(result.add(std::move(node)));
      continue;
    }
    const Node &added = result[*replacement];
    if (added.type != node.type || added.shape != node.shape) {
      fail("a rewrite turned {} {} into {}", name_of(node.op), signature_of(node),
           signature_of(added));
    }
    renamed.push_back(*replacement);
  }
  copy_results(graph, result, renamed);
  return remove_dead_code(result);
}

Graph remove_dead_code(const Graph &graph) {
  const Definers definers = definers_of(graph);
  std::vector<bool> live(graph.size());
  for (const Value result : graph.results()) {
    live[result] = true;
  }
  for (Value value = graph.size(); value-- > 0;) {
    const Node &node = graph[value];
    const bool is_required =
        node.op == Op::wait ||
        (node.op == Op::require && (node.operands.empty() || live[node.operands[0]]));
    if (live[value] || is_required || node.op == Op::input || node.op == Op::state) {
      live[value] = true;
      for (const Value needed : dependencies_of(graph, value, definers)) {
        live[needed] = true;
      }
    }
  }
  Graph result;
  std::vector<Value> renamed(graph.size());
  for (Value value = 0; value < graph.size(); ++value) {
    if (live[value]) {
      renamed[value] = result.add(with_operands(graph[value], renamed));
    }
  }
  copy_results(graph, result, renamed);
  return result;
}

}  // namespace frit
