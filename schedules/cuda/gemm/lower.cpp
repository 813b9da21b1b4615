#include "schedules/cuda/gemm/lower.h"

#include <algorithm>

#include "ir/compose.h"
#include "kernel/strides.h"
#include "schedules/any/gathered_operands.h"
#include "schedules/any/kn2row.h"
#include "schedules/any/quantized_products.h"
#include "schedules/any/split_reductions.h"
#include "schedules/cuda/gemm/dequantizing_gemv.h"
#include "schedules/cuda/gemm/patches.h"
#include "schedules/cuda/mma/plain_copies.h"
#include "schedules/cuda/mma/tensor_cores.h"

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
  // Its warps share the depth, in lines of 64.
  const int run = 16 / bytes_of(matmul.type);
  return rows == 1 && (always_at_most(depth, 128) ||
                       (!is_strided(graph, matrix_transpose(graph, right), last - 1, run) &&
                        !(last == 1 && known_at_load(graph)[right])));
}

// A head that makes one or two numbers of each pixel's channels, as the matmul that it is.
Value as_thin_matmul(Graph &graph, const Node &node) {
  const Value pixels =
      reshape(graph, node.operands[0], as_matrix(graph[node.operands[0]].shape).extents);
  const Value products =
      graph.add(Op::matmul, {pixels, taps_side_by_side(graph, node)}, {}, node.layer);
  return reshape(graph, products, node.shape);
}

std::optional<Value> lower_convolution(Graph &graph, const Node &node) {
  const Shape filters = graph[node.operands[1]].shape;
  if (!slides_by_one(node) || !is_float(node.type) || node.attributes.contains("wide") ||
      !always_at_most(9, filters.rbegin()[1]) || element_count(node.shape) == 0) {
    return std::nullopt;
  }
  if (is_pointwise(graph, node) && always_at_most(filters.back(), 2)) {
    return as_thin_matmul(graph, node);
  }
  // Each tap of a window reads a pixel again, but for the short ones that a halo holds. Against
  // that, each product is written and read in float32.
  const double taps = nominal(element_count({filters.begin(), filters.end() - 2}));
  const double channels = nominal(filters.rbegin()[1]);
  const double products = taps * nominal(filters.back());
  const bool pays = products > 8 && always_at_most(filters.back(), 32) && channels > 32 &&
                    2 * (channels + 4 * products) < taps * channels &&
                    nominal(element_count(node.shape)) * channels >= 1 << 22;
  // Nor may the products be what makes a call too large.
  const Dim all = element_count(node.shape) * static_cast<int64_t>(taps);
  const bool fits = products <= channels || always_at_most(all, int64_t{1} << 28);
  return pays && fits ? std::optional(by_kn2row(graph, node)) : std::nullopt;
}

// The same elements in 16 bits, if the operand is a view of them that is only widened.
std::optional<Value> before_widening(Graph &graph, Value operand) {
  const auto [source, indices] = view_of(graph, operand);
  const Node cast = graph[source];
  return cast.op == Op::cast && !is_unrounded(cast) && is_half(graph[cast.operands[0]].type)
             ? std::optional(reindex(graph, cast.operands[0], Shape(graph[operand].shape), indices))
             : std::nullopt;
}

// Tensor cores multiply 16 bits exactly, and add in float32, in a sixth of the time.
std::optional<Value> in_halves(Graph &graph, const Node &matmul) {
  if (matmul.type != ElementType::f32 || always_at_most(matmul.shape.rbegin()[1], 8)) {
    return std::nullopt;
  }
  const auto left = before_widening(graph, matmul.operands[0]);
  const auto right = before_widening(graph, matmul.operands[1]);
  if (!left || !right || graph[*left].type != graph[*right].type) {
    return std::nullopt;
  }
  return graph.add(Op::matmul, {*left, *right}, {{"partial", Dim(1)}}, matmul.layer);
}

// Into how many shares to cut the depth of a product whose tiles would leave the card idle.
int64_t shares_of(const Graph &graph, const Node &matmul, const Machine &machine) {
  const int64_t depth = graph[matmul.operands[0]].shape.back().constant().value_or(0);
  const Dim &rows = matmul.shape.rbegin()[1];
  const Dim batches = element_count({matmul.shape.begin(), matmul.shape.end() - 2});
  const auto to_fill = [&](int blocks, int tile_rows, int tile_columns, int64_t least_share) {
    const Dim tiles =
        batches * ceil_divide(rows, tile_rows) * ceil_divide(matmul.shape.back(), tile_columns);
    return std::min(blocks / std::max<int64_t>(tiles.evaluate({}), 1), depth / least_share);
  };
  // Before Hopper no template splits a depth by itself, but for that of a GEMV.
  if (!is_hopper(machine.target) && runs_in_halves(matmul, matmul.type, machine.target) &&
      !always_at_most(rows, 8)) {
    return to_fill(2 * machine.cores, 32, 64, 512);
  }
  // A cluster splits it eight ways at most.
  constexpr int64_t share = 1024;
  if (depth < (always_at_most(rows, 64) ? 64 : 8) * share) {
    return 1;
  }
  // Wide tiles read their operands less often, which repays more shares if those are long.
  const int64_t wide = to_fill(machine.cores, 128, 192, share);
  return depth >= 4 * share * wide ? wide : to_fill(machine.cores, 128, 64, share);
}

// Whether the larger operand will be copied anyway, as its runs of the depth start off boundaries.
bool is_copied(const Graph &graph, const Node &matmul) {
  const int last = matmul.rank() - 1;
  const int side = nominal(matmul.shape[last - 1]) >= nominal(matmul.shape[last]) ? 0 : 1;
  const Value operand = matmul.operands[side];
  const Shape &shape = graph[operand].shape;
  return !always_divides(16 / bytes_of(matmul.type), shape[last - side]) &&
         fastest_axis(main_address(graph, operand), shape) == last - side;
}

}  // namespace

std::optional<Value> lower_matmul(Graph &graph, const Node &node, const Machine &machine) {
  if (const auto wide = as_wide(graph, node, has_fp8(machine.target))) {
    return wide;
  }
  if (const auto streamed = with_codes(graph, node, lane_words, step_words)) {
    return streamed;
  }
  if (node.op == Op::convolution) {
    return lower_convolution(graph, node);
  }
  if (node.op != Op::matmul || !node.attributes.empty()) {
    return std::nullopt;
  }
  if (const auto grouped = as_grouped_gemm(graph, node, /*tile_rows=*/64)) {
    return grouped;
  }
  if (is_thin(graph, node)) {
    return as_sum_of_products(graph, node);
  }
  const bool has_tma = is_hopper(machine.target);
  if (const auto batched = has_tma ? with_taps_as_batch(graph, node) : std::nullopt) {
    return batched;
  }
  const int64_t parts = static_extents(node.shape) ? shares_of(graph, node, machine) : 1;
  if (const auto rows = has_tma && parts >= 4 ? as_pixel_rows(graph, node) : std::nullopt) {
    return split_pixels(graph, node, rows->extents, parts);
  }
  return parts >= 4 ? split_depth(graph, node, parts, is_copied(graph, node))
                    : in_halves(graph, node);
}

}  // namespace frit::cuda
