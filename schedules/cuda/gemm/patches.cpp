#include "schedules/cuda/gemm/patches.h"

#include <algorithm>

#include "ir/compose.h"
#include "ir/index_map.h"
#include "schedules/any/split_reductions.h"
#include "schedules/cuda/mma/plain_operands.h"

namespace frit::cuda {
namespace {

// One axis as the fewest that have strides, if no other axis changes those.
std::optional<PixelRows> pieces_along(const Dim &address, const Shape &shape, size_t axis) {
  Indices start = axes_of(shape);
  start[axis] = 0;
  Indices line(shape.size());
  line[axis] = Dim::axis(0, shape[axis]);
  const Dim origin = address.substitute(start);
  const Dim offset = (address - origin).substitute(line);
  const Loops loops = factor_axes({shape[axis]}, {offset});
  const auto strides = strides_of(offset.substitute(loops.indices), loops.extents);
  if (!strides || origin + offset.substitute({axes_of(shape)[axis]}) != address) {
    return std::nullopt;
  }
  PixelRows pieces{.origin = origin};
  for (size_t piece = 0; piece < strides->size(); ++piece) {
    if (piece > 0 && pieces.strides.back() == strides->at(piece) * loops.extents[piece]) {
      pieces.extents.back() = pieces.extents.back() * loops.extents[piece];
      pieces.strides.back() = strides->at(piece);
    } else {
      pieces.extents.push_back(loops.extents[piece]);
      pieces.strides.push_back(strides->at(piece));
    }
  }
  return pieces;
}

// With one axis as two, of which the slower comes first of all.
Value with_outer_axis(Graph &graph, Value value, size_t axis, const Shape &outer,
                      const Shape &inner) {
  // By way of an axis for each piece, in which the operand's own divisions cancel.
  Shape shape = graph[value].shape;
  Shape pieces = shape;
  const auto place = pieces.erase(pieces.begin() + static_cast<ptrdiff_t>(axis));
  pieces.insert(pieces.insert(place, inner.begin(), inner.end()), outer.begin(), outer.end());
  shape[axis] = element_count(inner);
  shape.insert(shape.begin(), element_count(outer));
  const Indices axes = axes_of(shape);
  Indices indices;
  for (size_t each = 1; each < axes.size(); ++each) {
    if (each == axis + 1) {
      std::ranges::copy(unflatten(axes[0], outer), std::back_inserter(indices));
      std::ranges::copy(unflatten(axes[each], inner), std::back_inserter(indices));
    } else {
      indices.push_back(axes[each]);
    }
  }
  return reindex(graph, reshape(graph, value, pieces), shape, indices);
}

}  // namespace

std::optional<PixelRows> as_pixel_rows(const Dim &address, const Shape &shape, int run) {
  if (!static_extents(shape) || element_count(shape) == 0) {
    return std::nullopt;
  }
  const auto columns = pieces_along(address, shape, shape.size() - 1);
  auto rows = columns && columns->strides == Shape{1}
                  ? pieces_along(columns->origin, shape, shape.size() - 2)
                  : std::nullopt;
  const auto is_whole = [&](const Dim &stride) {
    return always_divides(run, stride) && always_at_most(1, stride);
  };
  return rows && rows->extents.size() > 1 && rows->extents.size() <= 4 &&
                 always_divides(run, rows->origin) && std::ranges::all_of(rows->strides, is_whole)
             ? rows
             : std::nullopt;
}

std::optional<PixelRows> as_pixel_rows(const Graph &graph, const Node &matmul) {
  const Node &right = graph[matmul.operands[1]];
  return is_half(right.type) && !always_at_most(matmul.shape.rbegin()[1], 8)
             ? as_pixel_rows(address_of(graph, matmul.operands[1]), right.shape,
                             piece_of(right.type))
             : std::nullopt;
}

std::optional<Value> with_taps_as_batch(Graph &graph, const Node &matmul) {
  // Tiles are 64 wide at least.
  constexpr int64_t shortest_run = 48;
  const Shape shape = graph[matmul.operands[1]].shape;
  const size_t last = shape.size() - 1;
  const auto columns = static_extents(shape) && element_count(shape) != 0
                           ? pieces_along(address_of(graph, matmul.operands[1]), shape, last)
                           : std::nullopt;
  if (!columns || columns->extents.size() < 2 ||
      !always_at_most(shortest_run, columns->extents.back())) {
    return std::nullopt;
  }
  const Shape taps = {columns->extents.begin(), columns->extents.end() - 1};
  Shape repeated = graph[matmul.operands[0]].shape;
  repeated.insert(repeated.begin(), element_count(taps));
  const Value product =
      graph.add(Op::matmul,
                {broadcast(graph, matmul.operands[0], repeated),
                 with_outer_axis(graph, matmul.operands[1], last, taps, {columns->extents.back()})},
                {}, matmul.layer);
  if (!as_pixel_rows(graph, graph[product])) {
    return std::nullopt;
  }
  Indices indices = axes_of(matmul.shape);
  const Indices parts = unflatten(indices.back(), {repeated[0], columns->extents.back()});
  indices.back() = parts[1];
  indices.insert(indices.begin(), parts[0]);
  return reindex(graph, product, matmul.shape, indices);
}

Value split_pixels(Graph &graph, const Node &matmul, const Shape &pixels, int64_t parts) {
  Shape outer;
  Shape inner = pixels;
  while (inner.size() > 1 && always_at_most(inner[0], parts)) {
    parts /= outer.emplace_back(inner[0]).evaluate({});
    inner.erase(inner.begin());
  }
  while (!always_divides(parts, inner[0])) {
    --parts;
  }
  outer.emplace_back(parts);
  inner[0] = inner[0] / parts;
  const size_t last = matmul.rank() - 1;
  const std::vector operands = {with_outer_axis(graph, matmul.operands[0], last, outer, inner),
                                with_outer_axis(graph, matmul.operands[1], last - 1, outer, inner)};
  return as_result(graph, sum_of_shares(graph, operands, matmul), matmul);
}

}  // namespace frit::cuda
