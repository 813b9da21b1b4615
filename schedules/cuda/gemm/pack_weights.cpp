#include "schedules/cuda/gemm/pack_weights.h"

#include <numeric>

#include "ir/compose.h"
#include "ir/error.h"
#include "kernel/machine.h"
#include "schedules/any/packing.h"
#include "schedules/cuda/gemm/choose.h"
#include "schedules/cuda/gemm/strided_views.h"
#include "schedules/cuda/mma/plain_operands.h"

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

// The operand of a matmul, or a copy of it if TMA could not bring it: a view with no strides, such
// as an image's windows, or one whose depth is not dense as the instruction needs.
Value as_plain(Graph &graph, const Node &matmul, size_t side,
               const MatrixInstruction &instruction) {
  const int last = matmul.rank() - 1;
  std::vector<int> order(matmul.rank());
  std::iota(order.begin(), order.end(), 0);
  if (side == 1 && !instruction.transposes) {
    std::swap(order[last - 1], order[last]);
  }
  const Value matrix = transpose(graph, matmul.operands[side], order);
  const bool is_plain =
      is_strided(graph, matrix, last - 1, {instruction.transposes ? last - 1 : last, last});
  if (is_plain || !always_divides(piece_of(instruction.operands), graph[matrix].shape.back())) {
    return matmul.operands[side];
  }
  return transpose(graph, graph.add(Op::copy, {matrix}, {}, matmul.layer), order);
}

bool is_large(const Graph &graph, const Node &matmul) {
  constexpr double many_products = 1e8;
  const Dim &depth = graph[matmul.operands[0]].shape.back();
  return nominal(element_count(matmul.shape) * depth) >= many_products &&
         !always_at_most(matmul.shape.rbegin()[1], 8);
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
    const auto instruction = gemm_instruction(result, node, target);
    if (has_weights || is_repacked) {
      node.operands[1] = packed(result, node.operands[1], instruction.has_value(), has_weights);
    }
    if (is_repacked && !is_direct && !is_strided(result, node.operands[0], 0, {node.rank() - 1})) {
      node.operands[0] = result.add(Op::copy, {node.operands[0]}, {}, node.layer);
    } else if (node.op == Op::matmul && instruction && !node.attributes.contains("schedule") &&
               is_large(result, node)) {
      node.operands = {as_plain(result, node, 0, *instruction),
                       has_weights ? node.operands[1] : as_plain(result, node, 1, *instruction)};
    }
    return result.add(std::move(node));
  });
}

}  // namespace frit::cuda
