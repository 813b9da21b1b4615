#include "planner/lowering/legalize.h"

#include <algorithm>
#include <map>
#include <set>

#include "ir/compose.h"
#include "ir/index_map.h"
#include "ir/rewrite.h"
#include "kernel/layout.h"

namespace frit {
namespace {

std::optional<Value> legalize_scatter(Graph &graph, Node node, Value /*original*/) {
  if (node.op != Op::scatter) {
    return std::nullopt;
  }
  // Unless the updates of a place are together, it would be rounded after each.
  if (is_half(node.type) && node.text("combine") != "replace" &&
      !node.attributes.contains("grouped")) {
    for (Value &operand : node.operands) {
      operand = is_half(graph[operand].type) ? cast(graph, operand, ElementType::f32) : operand;
    }
  }
  node.operands[0] = graph.add(Op::copy, {node.operands[0]}, {}, node.layer);
  return cast(graph, graph.add(node.op, node.operands, node.attributes, node.layer), node.type);
}

// For each value, the views of it that contractions read.
std::multimap<Value, Value> factors_of(const Graph &graph) {
  std::multimap<Value, Value> factors;
  for (Value value = 0; value < graph.size(); ++value) {
    if (class_of(graph[value].op) == OpClass::contraction) {
      const Value left = graph[value].operands[0];
      factors.emplace(view_of(graph, left).source, left);
    }
  }
  return factors;
}

// Whether a factor has dense rows, as its family counts on, but not if its source lay as `result`.
bool displaces_rows(const Graph &graph, Value result, Value factor) {
  const auto has_rows = [&](Value image) {
    const auto strides = view_strides(graph, factor, store_position(graph, image).value_or(0));
    return strides && strides->back() == 1;
  };
  return !has_rows(result) &&
         (has_rows(view_of(graph, result).source) || can_store_rows(graph, factor));
}

bool can_be_result(const Graph &graph, Value value, const std::multimap<Value, Value> &factors) {
  const Value source = view_of(graph, value).source;
  const Node &node = graph[source];
  if (class_of(node.op) == OpClass::source || class_of(node.op) == OpClass::view) {
    return false;
  }
  const auto [first, end] = factors.equal_range(source);
  return (source == value || store_strides(graph, value, loops_of(node))) &&
         std::none_of(first, end, [&](const auto &factor) {
           return displaces_rows(graph, value, factor.second);
         });
}

}  // namespace

Graph legalize(const Graph &graph) {
  Graph result = rewrite(graph, legalize_scatter);
  std::erase_if(result.updates, [&](const NamedValue &update) {
    const Node &node = result[update.value];
    return is_updatable(node) && node.text("name") == update.name;
  });
  const auto factors = factors_of(result);
  std::set<Value> taken;
  for (auto *list : {&result.outputs, &result.updates}) {
    for (auto &[name, value] : *list) {
      const Value source = view_of(result, value).source;
      if (!can_be_result(result, value, factors) || !taken.insert(source).second) {
        value = result.add(Op::copy, {value}, {}, name);
      }
    }
  }
  return result;
}

}  // namespace frit
