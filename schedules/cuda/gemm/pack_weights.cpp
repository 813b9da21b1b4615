#include "schedules/cuda/gemm/pack_weights.h"

#include "ir/codes.h"
#include "ir/compose.h"
#include "ir/error.h"
#include "schedules/any/packing.h"
#include "schedules/cuda/gemm/choose.h"
#include "schedules/cuda/mma/plain_copies.h"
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

// TMA is twice as slow on runs that straddle lines of the cache. So each tap's run of weights
// starts a line, unless that would add much to large ones.
std::optional<Value> in_whole_lines(Graph &graph, Value weights, int line) {
  constexpr int64_t small = 1 << 21;
  const Shape shape = graph[weights].shape;
  const int64_t run = shape.rbegin()[1].evaluate({});
  const int64_t gap = (line - run % line) % line;
  if (gap == 0 || 2 * run <= line || run % (line / 8) != 0 ||
      (8 * gap > run && !always_at_most(element_count(shape), small))) {
    return std::nullopt;
  }
  const Dim taps = element_count({shape.begin(), shape.end() - 2});
  const Value runs =
      transpose(graph, reshape(graph, weights, {taps, run, shape.back()}), {2, 0, 1});
  const Value lines = graph.add(Op::copy, {padded(graph, runs, {0, 0, 0}, {0, 0, gap})});
  return reshape(graph, transpose(graph, slice(graph, lines, 2, 0, run), {1, 2, 0}), shape);
}

}  // namespace

Graph pack_weights(const Graph &graph, const Target &target) {
  return pack_contractions(graph, [&](Graph &result, Node node, bool is_known) {
    if (has_codes(node)) {
      return result.add(std::move(node));
    }
    const bool has_weights = is_known && !is_batched(node);
    if (node.attributes.contains("winograd")) {
      fail("a convolution with `winograd` runs only on a CPU");
    }
    const bool is_direct = node.attributes.contains("direct");
    const bool is_repacked = node.op == Op::convolution && !node.attributes.contains("schedule") &&
                             element_count(result[node.operands[0]].shape).range().min > 0 &&
                             element_count(result[node.operands[1]].shape).range().min > 0;
    const auto instruction = gemm_instruction(result, node, target);
    const auto aligned =
        has_weights && instruction && is_hopper(target) && !node.attributes.contains("schedule")
            ? in_whole_lines(result, node.operands[1], panel_depth_of(instruction->operands))
            : std::nullopt;
    if (aligned) {
      node.operands[1] = *aligned;
    } else if (has_weights || is_repacked) {
      node.operands[1] = packed(result, node.operands[1], instruction.has_value(), has_weights);
    }
    if (is_repacked && !is_direct && !is_strided(result, node.operands[0], 0) &&
        !(instruction && reads_planes(result, node, *instruction))) {
      node.operands[0] = result.add(Op::copy, {node.operands[0]}, {}, node.layer);
    }
    return result.add(std::move(node));
  });
}

}  // namespace frit::cuda
