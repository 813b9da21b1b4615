#include "schedules/cuda/gemm/lower.h"

#include <algorithm>
#include <numeric>

#include "ir/compose.h"
#include "kernel/strides.h"
#include "schedules/any/split_reductions.h"
#include "schedules/cuda/gemm/strided_views.h"

namespace frit::cuda {
namespace {

// Whether tiles would be mostly empty, or could not be read in whole lines.
bool is_thin(Graph &graph, const Node &matmul) {
  constexpr double few_elements = 1 << 16;
  const auto [left, right] = std::pair(matmul.operands[0], matmul.operands[1]);
  const int last = matmul.rank() - 1;
  const Dim &rows = matmul.shape[last - 1];
  const Dim &columns = matmul.shape[last];
  const Dim depth = graph[left].shape[last];
  if (!is_float(matmul.type) || nominal(element_count(matmul.shape) * depth) < few_elements) {
    return false;
  }
  // Neighbours in memory belong to different matrices in the gradient of depthwise filters.
  const bool is_across_batches =
      fastest_axis(main_address(graph, left), graph[left].shape).value_or(last) < last - 1;
  if (always_at_most(rows, 4) && is_across_batches) {
    return true;
  }
  if (always_at_most(columns, always_at_most(depth, 64) ? 4 : 2) ||
      (always_at_most(depth, 7) && always_at_most(depth * columns, 64))) {
    return true;
  }
  // A GEMV has a template of its own, for a matrix whose depth is dense or will be packed so.
  const int run = 16 / bytes_of(matmul.type);
  std::vector<int> order(matmul.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[last - 1], order[last]);
  return rows == 1 && !is_strided(graph, transpose(graph, right, order), last - 1, run) &&
         !(last == 1 && known_at_load(graph)[right]);
}

}  // namespace

std::optional<Value> lower_matmul(Graph &graph, const Node &node, const Machine &machine) {
  if (node.op != Op::matmul || !node.attributes.empty()) {
    return std::nullopt;
  }
  if (is_thin(graph, node)) {
    return as_sum_of_products(graph, node);
  }
  // A cluster splits a depth eight ways at most, which is too few where tiles are few.
  constexpr int64_t least_share = 1024;
  const int64_t depth = graph[node.operands[0]].shape.back().constant().value_or(0);
  const Dim &rows = node.shape.rbegin()[1];
  const Dim batches = element_count({node.shape.begin(), node.shape.end() - 2});
  const auto parts_for = [&](int tile_columns) {
    const double tiles =
        nominal(batches * ceil_divide(rows, 128) * ceil_divide(node.shape.back(), tile_columns));
    return static_cast<int64_t>(
        std::min(machine.cores / std::max(tiles, 1.0), static_cast<double>(depth) / least_share));
  };
  // Wide tiles read their operands less often, which repays more shares if those are long.
  const int64_t parts = parts_for(depth >= 4 * least_share * parts_for(192) ? 192 : 64);
  const bool pays = parts >= 4 && depth >= 8 * least_share && static_extents(node.shape) &&
                    (depth >= 64 * least_share || !always_at_most(rows, 64));
  return pays ? std::optional(split_depth(graph, node, parts)) : std::nullopt;
}

}  // namespace frit::cuda
