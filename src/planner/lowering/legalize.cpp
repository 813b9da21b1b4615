#include "planner/lowering/legalize.h"

#include <set>

#include "ir/compose.h"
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

bool can_be_result(const Graph &graph, Value value) {
  const Value source = view_of(graph, value).source;
  const Node &node = graph[source];
  if (class_of(node.op) == OpClass::source || class_of(node.op) == OpClass::view) {
    return false;
  }
  return source == value || store_strides(graph, value, loops_of(node));
}

}  // namespace

Graph legalize(const Graph &graph) {
  Graph result = rewrite(graph, legalize_scatter);
  std::erase_if(result.updates, [&](const NamedValue &update) {
    const Node &node = result[update.value];
    return is_updatable(node) && node.text("name") == update.name;
  });
  std::set<Value> taken;
  for (auto *list : {&result.outputs, &result.updates}) {
    for (auto &[name, value] : *list) {
      const Value source = view_of(result, value).source;
      if (!can_be_result(result, value) || !taken.insert(source).second) {
        value = result.add(Op::copy, {value}, {}, name);
      }
    }
  }
  return result;
}

}  // namespace frit
