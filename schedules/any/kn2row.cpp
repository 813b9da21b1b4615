#include "schedules/any/kn2row.h"

#include <numeric>

#include "ir/compose.h"
#include "kernel/machine.h"
#include "kernel/strides.h"
#include "passes/access.h"
#include "schedules/any/padding.h"

namespace frit {
namespace {

// An image as a view of a smaller one, if it repeats whole pixels as an enlarged one does.
View distinct_pixels(Graph &graph, Value image) {
  const Shape shape = graph[image].shape;
  Access pixels(graph, image);
  pixels = pixels.is(Op::cast) ? pixels.operand(0) : pixels;
  const Shape &own = pixels.node().shape;
  const Indices &indices = pixels.indices();
  if (own.size() != shape.size() || own.back() != shape.back() ||
      indices.back() != axes_of(shape).back() ||
      varies_along({indices.begin(), indices.end() - 1}, graph[image].rank() - 1) ||
      nominal(element_count(own)) >= nominal(element_count(shape))) {
    return {image, axes_of(shape)};
  }
  return {cast(graph, pixels.value(), graph[image].type), indices};
}

// Of the products [batch, positions..., taps * filters], with the convolution's padding.
Value sum_of_taps(Graph &graph, Value products, const Node &convolution) {
  const Shape filters = graph[convolution.operands[1]].shape;
  const Shape window(filters.begin(), filters.end() - 2);
  // With the filters outside, the sum's vectors run along a line.
  std::vector<int> order(convolution.rank());
  std::iota(order.begin(), order.end() - 1, 1);
  Shape shape = convolution.shape;
  shape.back() = element_count(window);
  shape.insert(shape.begin(), filters.back());
  const Indices axes = axes_of(shape);
  const Indices offsets = unflatten(axes.back(), window);
  Indices indices(axes.begin() + 1, axes.end());
  for (size_t axis = 0; axis < window.size(); ++axis) {
    indices[axis + 1] = indices[axis + 1] + offsets[axis] * convolution.dims("dilations")[axis];
  }
  indices.back() = axes.back() * filters.back() + axes[0];
  const Value sums =
      reduced(graph, reindex(graph, products, shape, indices), "add", convolution.layer);
  return transpose(graph, as_result(graph, sums, convolution), order);
}

}  // namespace

bool slides_by_one(const Node &convolution) {
  return convolution.integer("groups") == 1 && element_count(convolution.dims("strides")) == 1 &&
         never_crops(convolution);
}

Value taps_side_by_side(Graph &graph, const Node &convolution) {
  const Shape filters = graph[convolution.operands[1]].shape;
  const Dim taps = element_count({filters.begin(), filters.end() - 2});
  const Dim &channels = filters.rbegin()[1];
  const Value by_taps = reshape(graph, convolution.operands[1], {taps, channels, filters.back()});
  return reshape(graph, transpose(graph, by_taps, {1, 0, 2}), {channels, taps * filters.back()});
}

Value by_kn2row(Graph &graph, const Node &convolution) {
  const auto [image, indices] = distinct_pixels(graph, convolution.operands[0]);
  const Shape own = graph[image].shape;
  const Shape pixels(own.begin(), own.end() - 1);
  // Large planes of channels are multiplied where they lie, an image at a time.
  const Dim plane = element_count({pixels.begin() + 1, pixels.end()});
  const bool is_batched = is_planar(graph, image) && nominal(plane) >= 1024;
  const Dim batches = is_batched ? own[0] : 1;
  const Dim columns = is_batched ? plane : element_count(pixels);
  const Value taps = matrix_transpose(graph, taps_side_by_side(graph, convolution));
  Shape wide = graph[convolution.operands[0]].shape;
  wide.back() = graph[taps].shape[0];
  const Value planes =
      graph.add(Op::matmul,
                {broadcast(graph, taps, {batches, wide.back(), own.back()}),
                 matrix_transpose(graph, reshape(graph, image, {batches, columns, own.back()}))},
                {{"partial", Dim(1)}}, convolution.layer);
  const Dim batch = is_batched ? indices[0] : 0;
  const Dim pixel = flatten({indices.begin(), indices.end() - 1}, pixels) - batch * columns;
  const Value products = reindex(graph, planes, wide, {batch, axes_of(wide).back(), pixel});
  const Value surrounded = padded(graph, products, padding_of(convolution, "before"),
                                  padding_of(convolution, "after"), convolution.layer);
  return sum_of_taps(graph, surrounded, convolution);
}

}  // namespace frit
