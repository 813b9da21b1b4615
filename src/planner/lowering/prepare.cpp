#include "planner/lowering/prepare.h"

#include <algorithm>

#include "ir/compose.h"
#include "ir/rewrite.h"
#include "kernel/machine.h"
#include "planner/precision/narrowing.h"

namespace frit {
namespace {

// For each node, whether it is better computed at load. One that is known then, but is far larger
// than the data it comes from, is cheaper to compute again than to read: a causal mask, say. Nor
// is a quantised table widened.
std::vector<bool> worth_preparing(const Graph &graph, const std::vector<bool> &known) {
  std::vector<bool> worth(graph.size());
  std::vector<double> data(graph.size());
  std::vector<double> code_bytes(graph.size());  // of the largest weight of bytes that it maps
  for (Value value = 0; value < graph.size(); ++value) {
    const Node &node = graph[value];
    if (!known[value]) {
      continue;
    }
    const double size = nominal(element_count(node.shape));
    for (const Value operand : node.operands) {
      data[value] += data[operand];
      code_bytes[value] = is_anchor(node.op) || node.op == Op::copy
                              ? 0
                              : std::max(code_bytes[value], code_bytes[operand]);
    }
    if (class_of(node.op) == OpClass::source) {
      const bool has_codes = node.op == Op::weight && bytes_of(node.type) == 1 &&
                             node.type != ElementType::boolean && size > 1 << 12;
      code_bytes[value] = has_codes ? size : 0;
      data[value] = uniform_value(graph, value) ? 0 : size;
    } else if (class_of(node.op) != OpClass::view) {
      const double most_growth = node.op == Op::gather ? 32 : 2;  // a gather is slow to repeat
      worth[value] = is_anchor(node.op) || node.op == Op::copy || size <= most_growth * data[value];
      worth[value] = worth[value] &&
                     (code_bytes[value] == 0 || size * bytes_of(node.type) <= code_bytes[value]);
      data[value] = worth[value] ? size : data[value];
    }
  }
  return worth;
}

// Biases and scales stay wide: they are too small to matter to speed.
bool is_matrix(const Node &node) {
  return std::ranges::count_if(node.shape, [](const Dim &extent) { return extent != 1; }) > 1;
}

// Tells apart the nodes of which a graph may have thousands with the same operands.
std::string label_of(const Node &node) {
  if (node.op == Op::constant) {
    const auto bytes = node.tensor("value").bytes();
    return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
  }
  if (node.op == Op::reindex) {
    return text_of(node.dims("indices"));
  }
  return std::string(node.op == Op::weight ? node.text("name") : name_of(node.op));
}

}  // namespace

Graph Preparation::take_from(const Graph &graph) {
  const std::vector<bool> known = known_at_load(graph);
  const std::vector<bool> worth = worth_preparing(graph, known);
  const std::vector<bool> narrowable = narrowable_values(graph);
  const ElementType narrow = stored_type(precision_);

  std::vector<Value> copies(graph.size());
  const Graph rest = rewrite(graph, [&](Graph &result, const Node &, Value value) {
    std::optional<Value> replacement;
    if (!known[value]) {
      return replacement;
    }
    Node node = graph[value];
    for (Value &operand : node.operands) {
      operand = copies[operand];
    }
    Value prepared = copies[value] = intern(node);
    const bool narrows = (worth[value] || node.op == Op::weight) && narrowable[value] &&
                         narrow != node.type && is_matrix(node);
    if (narrows) {
      prepared = intern({Op::cast, narrow, node.shape, {prepared}});
    }
    if (worth[value] || narrows) {
      const Attributes attributes = {{"name", "prepared"}, {"prepared", Dim(prepared)}};
      replacement = result.add({Op::weight, node.type, node.shape, {}, attributes});
    }
    return replacement;
  });

  // Only now is it known which of those values are still read.
  return rewrite(rest, [&](Graph &result, Node node, Value) -> std::optional<Value> {
    if (node.attributes.contains("prepared")) {
      node.attributes["prepared"] = Dim(output_for(static_cast<Value>(node.integer("prepared"))));
    }
    return result.add(std::move(node));
  });
}

Graph Preparation::graph() const {
  return remove_dead_code(graph_);
}

Value Preparation::intern(Node node) {
  std::vector<Value> &similar = similar_[{label_of(node), node.operands}];
  for (const Value value : similar) {
    const Node &other = graph_[value];
    if (other.op == node.op && other.type == node.type && other.shape == node.shape &&
        other.attributes == node.attributes) {
      return value;
    }
  }
  return similar.emplace_back(graph_.add(std::move(node)));
}

int64_t Preparation::output_for(Value value) {
  const auto [found, is_new] = outputs_.emplace(value, graph_.outputs.size());
  if (is_new) {
    graph_.outputs.push_back({std::to_string(found->second), value});
  }
  return found->second;
}

}  // namespace frit
