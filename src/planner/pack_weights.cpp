#include "planner/pack_weights.h"

#include "ir/compose.h"
#include "ir/rewrite.h"
#include "ir/tensor_cores.h"

namespace frit {
namespace {

// [depth, columns] as [panels, depth, width], with the last panel filled up with zeros.
Value through_panels(Graph &graph, Value matrix, int64_t width) {
  const Shape shape = graph[matrix].shape;
  const Dim panels = ceil_divide(shape[1], width);
  if (const Dim missing = panels * width - shape[1]; missing != 0) {
    const Value zero = filled(graph, graph[matrix].type, {}, 0);
    matrix =
        graph.add(Op::pad, {matrix, zero}, {{"before", Shape{0, 0}}, {"after", Shape{0, missing}}});
  }
  const Value split = reshape(graph, matrix, {shape[0], panels, width});
  const Value packed = graph.add(Op::copy, {transpose(graph, split, {1, 0, 2})});
  const Indices axes = axes_of(shape);
  return reindex(graph, packed, shape, {axes[1] / width, axes[0], axes[1] % width});
}

// Tensor cores read both operands along the depth.
Value through_transpose(Graph &graph, Value matrix) {
  const Value packed = graph.add(Op::copy, {transpose(graph, matrix, {1, 0})});
  return transpose(graph, packed, {1, 0});
}

Value pack(Graph &graph, const Node &contraction, const Target &target) {
  const Value right = contraction.operands[1];
  const Shape shape = graph[right].shape;
  const Value matrix = reshape(graph, right, {element_count(shape) / shape.back(), shape.back()});
  const bool is_grouped = contraction.op == Op::convolution && contraction.integer("groups") > 1;

  if (target.backend == Backend::cpu && !is_grouped) {
    return reshape(graph, through_panels(graph, matrix, panel_columns(target)), shape);
  }
  if (tensor_core_operands(contraction.type, target) && !is_grouped) {
    return reshape(graph, through_transpose(graph, matrix), shape);
  }
  return reshape(graph, graph.add(Op::copy, {matrix}), shape);
}

}  // namespace

Graph pack_weights(const Graph &graph, const Target &target) {
  const std::vector<bool> known = known_at_load(graph);
  return rewrite(graph, [&](Graph &result, Node node, Value original) -> std::optional<Value> {
    if (class_of(node.op) != OpClass::contraction || known[original]) {
      return std::nullopt;
    }
    const Value right = graph[original].operands[1];
    const bool is_batched = node.op == Op::matmul && node.rank() > 2;
    if (!known[right] || is_batched || element_count(graph[right].shape) == 0) {
      return std::nullopt;
    }
    node.operands[1] = pack(result, node, target);
    return result.add(std::move(node));
  });
}

}  // namespace frit
