#include "schedules/any/kn2row.h"

#include <algorithm>
#include <numeric>

#include "ir/compose.h"

namespace frit {

bool slides_by_one(const Node &convolution) {
  const auto is_padding = [](const Dim &amount) { return always_at_most(0, amount); };
  return convolution.integer("groups") == 1 && element_count(convolution.dims("strides")) == 1 &&
         std::ranges::all_of(convolution.dims("before"), is_padding) &&
         std::ranges::all_of(convolution.dims("after"), is_padding);
}

Value taps_side_by_side(Graph &graph, const Node &convolution) {
  const Shape filters = graph[convolution.operands[1]].shape;
  const Dim taps = element_count({filters.begin(), filters.end() - 2});
  const Dim &channels = filters.rbegin()[1];
  const Value by_taps = reshape(graph, convolution.operands[1], {taps, channels, filters.back()});
  return reshape(graph, transpose(graph, by_taps, {1, 0, 2}), {channels, taps * filters.back()});
}

Value with_padding(Graph &graph, Value image, const Node &convolution) {
  const auto amounts = [&](const char *key) {
    Shape all(convolution.rank());
    std::ranges::copy(convolution.dims(key), all.begin() + 1);
    return all;
  };
  return padded(graph, image, amounts("before"), amounts("after"), convolution.layer);
}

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

}  // namespace frit
