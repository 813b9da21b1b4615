#include "schedules/cpu/gemm/lower.h"

#include <algorithm>
#include <bit>

#include "ir/compose.h"
#include "kernel/layout.h"
#include "kernel/strides.h"
#include "schedules/any/gathered_operands.h"
#include "schedules/any/kn2row.h"
#include "schedules/any/packing.h"
#include "schedules/any/quantized_products.h"
#include "schedules/any/split_reductions.h"
#include "schedules/cpu/gemm/live_taps.h"
#include "schedules/cpu/gemm/register_tile.h"
#include "schedules/cpu/gemm/winograd_filters.h"
#include "schedules/cpu/stencil/choose.h"

namespace frit::cpu {
namespace {

// Whether an operand's floats are contiguous along a depth of at least `least`.
bool lies_along_depth(const Graph &graph, const Node &matmul, int side, double least) {
  const Value operand = matmul.operands[side];
  const int depth = matmul.rank() - 1 - side;
  return is_float(matmul.type) && element_count(matmul.shape) != 0 &&
         nominal(graph[operand].shape[depth]) >= least &&
         stride_along(main_address(graph, operand), graph[operand].shape, depth) == 1;
}

// Whether a few rows meet a matrix that lies along the depth, and cannot be packed: a tile would
// gather its vectors, and use each just a few times.
bool is_unpacked_gemv(const Graph &graph, const Node &matmul) {
  return always_at_most(matmul.shape.rbegin()[1], 8) &&
         lies_along_depth(graph, matmul, /*side=*/1, /*least=*/32) &&
         !is_packable(graph, matmul.operands[1], known_at_load(graph));
}

// Whether its columns would fill a quarter of a vector at most, and its rows lie along the depth.
bool has_few_columns(const Graph &graph, const Node &matmul, const Target &target) {
  return always_at_most(matmul.shape.back(), vector_lanes(target) / 4) &&
         lies_along_depth(graph, matmul, /*side=*/0, /*least=*/64);
}

// Each row of the left operand meets the few columns while it is in the cache.
Value by_dot_products(Graph &graph, Node matmul) {
  const Value columns = matrix_transpose(graph, matmul.operands[1]);
  if (stride_along(main_address(graph, columns), graph[columns].shape, matmul.rank() - 1) > 1) {
    matmul.operands[1] = matrix_transpose(graph, stored_copy(graph, columns));
  }
  return as_sum_of_products(graph, matmul);
}

Node transposed_product(Graph &graph, Node matmul) {
  std::swap(matmul.shape.back(), matmul.shape.rbegin()[1]);
  matmul.operands = {matrix_transpose(graph, matmul.operands[1]),
                     matrix_transpose(graph, matmul.operands[0])};
  return matmul;
}

// Whether both operands are transposed, and it would take less to transpose the result.
bool is_better_transposed(const Graph &graph, const Node &matmul) {
  const int last = matmul.rank() - 1;
  const auto lies_down = [&](Value operand) {
    return fastest_axis(main_address(graph, operand), graph[operand].shape) == last - 1;
  };
  const auto [left, right] = std::pair(matmul.operands[0], matmul.operands[1]);
  return lies_down(left) && lies_down(right) && nominal(matmul.shape[last - 1]) >= 32 &&
         2 * nominal(matmul.shape[last]) <= nominal(graph[left].shape[last]) &&
         !is_packable(graph, right, known_at_load(graph));
}

// Side by side, the matrices are one, whose panels are theirs if those are whole.
Value in_panels(Graph &graph, Value table, const Target &target) {
  if (!known_at_load(graph)[table]) {
    return table;
  }
  const Shape shape = graph[table].shape;
  const Value beside =
      reshape(graph, transpose(graph, table, {1, 0, 2}), {shape[1], shape[0] * shape[2]});
  const Value packed = through_panels(graph, beside, register_tile(target, shape[2]).columns);
  const View view = view_of(graph, packed);
  const Indices axes = axes_of(shape);
  return reindex(graph, stored_copy(graph, graph[view.source].operands[0]), shape,
                 substitute(view.indices, {axes[1], axes[0] * shape[2] + axes[2]}));
}

// A long panel stays in the cache only in blocks, which must divide its depth. So the odd end of
// that is a product of its own. Packed weights stream well for longer.
std::optional<Value> without_ragged_depth(Graph &graph, const Node &matmul, int64_t depth,
                                          const Target &target) {
  const RegisterTile tile = register_tile(target, matmul.shape.back());
  const int64_t limit = (int64_t{cached_kilobytes} << 10) / bytes_of(matmul.type) / tile.columns;
  if (depth <= limit || dividing_block(depth, 4, limit) > 0 || !is_float(matmul.type) ||
      nominal(matmul.shape.rbegin()[1]) <= 4 * tile.rows ||
      (depth <= 4 * limit && is_packable(graph, matmul.operands[1], known_at_load(graph)))) {
    return std::nullopt;
  }
  const auto block = static_cast<int64_t>(std::bit_floor<uint64_t>(limit / 2));
  const auto part = [&](int64_t start, int64_t length) {
    const int last = matmul.rank() - 1;
    return graph.add(Op::matmul,
                     {slice(graph, matmul.operands[0], last, start, length),
                      slice(graph, matmul.operands[1], last - 1, start, length)},
                     {{"partial", Dim(1)}}, matmul.layer);
  };
  const int64_t whole = depth / block * block;
  return as_result(
      graph, graph.add(Op::add, {part(0, whole), part(whole, depth - whole)}, {}, matmul.layer),
      matmul);
}

std::optional<Value> lower_matmul(Graph &graph, const Node &node, const Target &target) {
  const auto pack = [&](Value table) { return in_panels(graph, table, target); };
  if (const auto grouped = as_grouped_gemm(graph, node, /*tile_rows=*/6, pack)) {
    return grouped;
  }
  if (is_unpacked_gemv(graph, node)) {
    return matrix_transpose(graph, by_dot_products(graph, transposed_product(graph, node)));
  }
  if (has_few_columns(graph, node, target)) {
    return by_dot_products(graph, node);
  }
  if (is_better_transposed(graph, node)) {
    return matrix_transpose(graph, graph.add(transposed_product(graph, node)));
  }
  // A very deep GEMM with few results would run on one thread, and sum in one long chain.
  // Each tile of a share reads both operands again, so those must stay in the cache.
  constexpr int64_t share = 512;
  const int64_t depth = graph[node.operands[0]].shape.back().constant().value_or(0);
  const bool has_few_results = nominal(element_count(node.shape)) <= 8192;
  if (depth >= 64 * share && has_few_results) {
    return split_depth(graph, node, depth / share);
  }
  return without_ragged_depth(graph, node, depth, target);
}

Value convolve(Graph &graph, const Node &like, Value image, Value filters, const Shape &before,
               const Shape &after) {
  const Shape ones(before.size(), 1);
  Attributes attributes = {
      {"strides", ones}, {"dilations", ones}, {"before", before}, {"after", after}};
  attributes.insert(like.attributes.begin(), like.attributes.end());
  return graph.add(Op::convolution, {image, filters}, attributes, like.layer);
}

// Whether a few filters leave a vector so empty that one for each tap would still be quicker.
bool has_few_filters(const Shape &filters, const Target &target) {
  const Dim taps = element_count({filters.begin(), filters.end() - 2});
  const Dim &channels = filters.rbegin()[1];
  const Dim columns = taps * filters.back();
  return columns != 0 &&
         always_at_most(2 * (ceil_divide(columns, vector_lanes(target)) * channels + 2 * columns),
                        taps * channels);
}

// The slices that a window sees of a volume are more channels of an image.
std::optional<Value> by_slices(Graph &graph, const Node &node, const Target &target) {
  const Shape volume = graph[node.operands[0]].shape;
  const Shape filters = graph[node.operands[1]].shape;
  const Dim &channels = volume[4];
  const Dim images = node.shape[0] * node.shape[1];
  const Shape stacked = {filters[1], filters[2], filters[0] * channels, filters[4]};
  if (!always_divides(16, channels) ||
      choose_winograd({images, node.shape[2], node.shape[3], filters[4]}, stacked, {1, 1}, target)
              .size == 0) {
    return std::nullopt;
  }
  const Shape &before = node.dims("before");
  const Shape &after = node.dims("after");
  const Value slices = stored_copy(graph, padded(graph, node.operands[0], {0, before[0], 0, 0, 0},
                                                 {0, after[0], 0, 0, 0}, node.layer));
  const Shape shape = {images, volume[2], volume[3], stacked[2]};
  const Indices axes = axes_of(shape);
  const Value image =
      reindex(graph, slices, shape,
              {axes[0] / node.shape[1], axes[0] % node.shape[1] + axes[3] / channels, axes[1],
               axes[2], axes[3] % channels});
  const Value taps = reshape(graph, transpose(graph, node.operands[1], {1, 2, 0, 3, 4}), stacked);
  return reshape(graph,
                 convolve(graph, node, image, taps, {before[1], before[2]}, {after[1], after[2]}),
                 node.shape);
}

// A signal is an image of one column.
std::optional<Value> as_column(Graph &graph, const Node &node, const Target &target) {
  const auto widened = [](Shape shape, int axis, int64_t extent) {
    shape.insert(shape.begin() + axis, extent);
    return shape;
  };
  const Shape filters = widened(graph[node.operands[1]].shape, 1, 1);
  Attributes attributes = node.attributes;
  for (const auto &[key, extent] :
       {std::pair("strides", 1), {"dilations", 1}, {"before", 0}, {"after", 0}}) {
    attributes[key] = widened(node.dims(key), 1, extent);
  }
  const Shape dilations = {node.dims("dilations")[0], 1};
  if (choose_winograd(widened(node.shape, 2, 1), filters, dilations, target).size == 0) {
    return std::nullopt;
  }
  const Value image =
      reshape(graph, node.operands[0], widened(graph[node.operands[0]].shape, 2, 1));
  const Value taps = reshape(graph, node.operands[1], filters);
  return reshape(graph, graph.add(Op::convolution, {image, taps}, attributes, node.layer),
                 node.shape);
}

std::optional<Value> lower_convolution(Graph &graph, const Node &node, const Target &target) {
  const Shape ones(node.rank() - 2, 1);
  if (graph[node.operands[0]].type != ElementType::f32 ||
      stored_type(target.precision) != ElementType::f32 || !slides_by_one(node) ||
      runs_by_planes(graph, node, target)) {
    return std::nullopt;
  }
  if (element_count(node.shape) != 0 && has_few_filters(graph[node.operands[1]].shape, target)) {
    return by_kn2row(graph, node);
  }
  double most_live = 0.75;
  if (known_at_load(graph)[node.operands[1]]) {
    const Shape &dilations = node.dims("dilations");
    std::optional<Value> as_image;
    if (node.rank() == 3) {
      as_image = as_column(graph, node, target);
    } else if (node.rank() == 4) {
      // Winograd's transforms take about as long as its products.
      const Shape &filters = graph[node.operands[1]].shape;
      most_live =
          std::min(most_live, 2 * choose_winograd(node.shape, filters, dilations, target).share);
    } else if (node.rank() == 5 && dilations == ones) {
      as_image = by_slices(graph, node, target);
    }
    if (as_image) {
      return as_image;
    }
  }
  return by_live_taps(graph, node, most_live);
}

}  // namespace

std::optional<Value> lower_contraction(Graph &graph, const Node &node, const Machine &machine) {
  if (node.attributes.contains("winograd")) {
    const bool is_prepared = graph[node.operands[1]].shape[1] == 1;
    return is_prepared ? std::nullopt : std::optional(plain_convolution(graph, node));
  }
  if (const auto wide = as_wide(graph, node, /*has_fp8=*/false)) {
    return wide;
  }
  if (const auto streamed = with_codes(graph, node, 1, 1)) {
    return streamed;
  }
  if (node.op == Op::matmul) {
    return node.attributes.empty() ? lower_matmul(graph, node, machine.target) : std::nullopt;
  }
  return node.op == Op::convolution ? lower_convolution(graph, node, machine.target) : std::nullopt;
}

}  // namespace frit::cpu
