#include "planner/lowering/legalize.h"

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

// Their families count on the order in which these lie.
std::set<Value> images_of(const Graph &graph) {
  std::set<Value> images;
  for (const Value convolution : graph.nodes_of(Op::convolution)) {
    images.insert(view_of(graph, graph[convolution].operands[0]).source);
  }
  return images;
}

bool can_be_result(const Graph &graph, Value value, const std::set<Value> &images) {
  const auto [source, indices] = view_of(graph, value);
  const Node &node = graph[source];
  if (images.contains(source) && !keeps_layout(indices, graph[value].shape, node.shape)) {
    return false;
  }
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
  const std::set<Value> images = images_of(result);
  std::set<Value> taken;
  for (auto *list : {&result.outputs, &result.updates}) {
    for (auto &[name, value] : *list) {
      const Value source = view_of(result, value).source;
      if (!can_be_result(result, value, images) || !taken.insert(source).second) {
        value = result.add(Op::copy, {value}, {}, name);
      }
    }
  }
  return result;
}

}  // namespace frit
