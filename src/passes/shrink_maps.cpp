#include "passes/shrink_maps.h"

#include <algorithm>

#include "ir/compose.h"
#include "ir/rewrite.h"

namespace frit {
namespace {

std::optional<Value> shrink(Graph &graph, Node node, Value /*original*/) {
  if (class_of(node.op) != OpClass::map || node.op == Op::copy ||
      element_count(node.shape).range().min == 0) {
    return std::nullopt;
  }
  const Shape whole = node.shape;
  for (int axis = 0; axis < node.rank(); ++axis) {
    const auto varies = [&](Value operand) {
      return varies_along(view_of(graph, operand).indices, axis);
    };
    node.shape[axis] = std::ranges::any_of(node.operands, varies) ? whole[axis] : 1;
  }
  if (node.shape == whole) {
    return std::nullopt;
  }
  for (Value &operand : node.operands) {
    operand = reindex(graph, operand, node.shape, axes_of(node.shape));
  }
  return broadcast(graph, graph.add(std::move(node)), whole);
}

}  // namespace

Graph shrink_maps(const Graph &graph) {
  return rewrite(graph, shrink);
}

}  // namespace frit
