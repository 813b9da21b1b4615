#include "schedules/cuda/gemm/pack_weights.h"

#include <span>

#include "ir/compose.h"
#include "ir/error.h"
#include "kernel/machine.h"
#include "schedules/any/packing.h"
#include "schedules/cuda/gemm/strided_views.h"
#include "schedules/cuda/mma/tensor_cores.h"

namespace frit::cuda {
namespace {

// Whether it is a tensor in memory as it stands, in some shape.
bool lies_in_order(const Graph &graph, Value value) {
  const auto [source, indices] = view_of(graph, value);
  return keeps_layout(indices, graph[value].shape, graph[source].shape);
}

// Tensor cores read both operands along the depth, and other kernels the filters side by side.
Value packed(Graph &graph, Value right, bool along_depth, bool is_weight) {
  const Shape shape = graph[right].shape;
  const auto turned = [&](Value matrix) {
    return along_depth ? transpose(graph, matrix, {1, 0}) : matrix;
  };
  const Value matrix =
      turned(reshape(graph, right, {element_count(shape) / shape.back(), shape.back()}));
  if (!is_weight && lies_in_order(graph, matrix)) {
    return right;
  }
  return reshape(graph, turned(graph.add(Op::copy, {matrix})), shape);
}

// Of a large matmul, copies each operand that is a view with no strides, such as an image's
// windows.
void copy_scattered_operands(Graph &graph, Node &matmul, bool has_weights) {
  constexpr double many_products = 1e8;
  const int rank = matmul.rank();
  const Dim depth = graph[matmul.operands[0]].shape.back();
  if (nominal(element_count(matmul.shape) * depth) < many_products ||
      always_at_most(matmul.shape[rank - 2], 8)) {
    return;
  }
  for (Value &operand : std::span(matmul.operands).first(has_weights ? 1 : 2)) {
    if (always_divides(8, graph[operand].shape.back()) &&
        !is_strided(graph, operand, rank - 2, {rank - 2, rank - 1})) {
      operand = graph.add(Op::copy, {operand}, {}, matmul.layer);
    }
  }
}

}  // namespace

Graph pack_weights(const Graph &graph, const Target &target) {
  return pack_contractions(graph, [&](Graph &result, Node node, bool has_weights) {
    if (node.attributes.contains("winograd")) {
      fail("a convolution with `winograd` runs only on a CPU");
    }
    const bool is_direct = node.attributes.contains("direct");
    const bool is_repacked = node.op == Op::convolution && !node.attributes.contains("schedule") &&
                             element_count(result[node.operands[0]].shape).range().min > 0 &&
                             element_count(result[node.operands[1]].shape).range().min > 0;
    const bool uses_tensor_cores = tensor_core_operands(node.type, target) && !is_direct;
    if (has_weights || is_repacked) {
      node.operands[1] = packed(result, node.operands[1], uses_tensor_cores, has_weights);
    }
    if (is_repacked && !is_direct && !is_strided(result, node.operands[0], 0, {node.rank() - 1})) {
      node.operands[0] = result.add(Op::copy, {node.operands[0]}, {}, node.layer);
    } else if (node.op == Op::matmul && uses_tensor_cores && node.attributes.empty()) {
      copy_scattered_operands(result, node, has_weights);
    }
    return result.add(std::move(node));
  });
}

}  // namespace frit::cuda
