#include "planner/pack_weights.h"

#include "ir/compose.h"
#include "ir/error.h"
#include "ir/rewrite.h"
#include "ir/tensor_cores.h"
#include "planner/cpu_products.h"

namespace frit {
namespace {

// Tensor cores read both operands along the depth.
Value through_transpose(Graph &graph, Value matrix) {
  const Value packed = graph.add(Op::copy, {transpose(graph, matrix, {1, 0})});
  return transpose(graph, packed, {1, 0});
}

// In the panels that a user's schedule asked for.
Value as_scheduled(Graph &graph, Value matrix, const Node &contraction) {
  const int64_t width = contraction.integer("panel_width");
  if (contraction.text("panel_axis") == "n") {
    return through_panels(graph, matrix, width);
  }
  return transpose(graph, through_panels(graph, transpose(graph, matrix, {1, 0}), width), {1, 0});
}

Value pack(Graph &graph, const Node &contraction, const Target &target) {
  const Value right = contraction.operands[1];
  const Shape shape = graph[right].shape;
  const Value matrix = reshape(graph, right, {element_count(shape) / shape.back(), shape.back()});
  const bool is_grouped = contraction.op == Op::convolution && contraction.integer("groups") > 1;

  if (contraction.attributes.contains("panel_width")) {
    return reshape(graph, as_scheduled(graph, matrix, contraction), shape);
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
    const bool has_weights = known[right] && !is_batched && element_count(graph[right].shape) != 0;
    if (target.backend == Backend::cpu && !node.attributes.contains("panel_width")) {
      return add_cpu_product(result, std::move(node), has_weights, target);
    }
    if (node.attributes.contains("winograd")) {
      fail("a convolution with `winograd` runs only on a CPU");
    }
    if (!has_weights) {
      return std::nullopt;
    }
    node.operands[1] = pack(result, node, target);
    return result.add(std::move(node));
  });
}

}  // namespace frit
