#include "planner/gather_taps.h"

#include <algorithm>
#include <bit>

#include "ir/compose.h"
#include "ir/rewrite.h"
#include "ir/tensor_cores.h"

namespace frit {
namespace {

constexpr int run = 8;

Value padded(Graph &graph, Value value, Shape before, Shape after) {
  const Shape none(before.size());
  if (before == none && after == none) {
    return value;
  }
  return graph.add(Op::pad, {value, filled(graph, graph[value].type, {}, 0)},
                   {{"before", std::move(before)}, {"after", std::move(after)}});
}

Value rounded_up(Graph &graph, Value value, size_t axis) {
  const Shape shape = graph[value].shape;
  Shape after(shape.size());
  // The copy engine is twice as slow on runs that straddle lines of the cache.
  const auto channels = static_cast<uint64_t>(shape[axis].evaluate({}));
  const auto multiple = std::clamp<int64_t>(static_cast<int64_t>(std::bit_ceil(channels)), run, 64);
  after[axis] = ceil_divide(shape[axis], multiple) * multiple - shape[axis];
  return padded(graph, value, Shape(shape.size()), after);
}

// Moves the taps of the position axes from `first` on into the channels.
Value with_taps_from(Graph &graph, Node node, size_t first) {
  const Shape filters = graph[node.operands[1]].shape;
  const size_t axes = filters.size() - 2;
  Shape before(axes + 2);
  Shape after(axes + 2);
  Shape shape = graph[node.operands[0]].shape;
  for (size_t axis = first; axis < axes; ++axis) {
    before[axis + 1] = node.dims("before")[axis];
    after[axis + 1] = node.dims("after")[axis];
    shape[axis + 1] = node.shape[axis + 1];
  }
  const Shape taps = {filters.begin() + static_cast<ptrdiff_t>(first), filters.end() - 1};
  shape.back() = element_count(taps);

  Indices indices = axes_of(shape);
  const Indices parts = unflatten(indices.back(), taps);
  indices.back() = parts.back();
  Shape window = filters;
  window[axes] = shape.back();
  for (size_t axis = first; axis < axes; ++axis) {
    indices[axis + 1] = indices[axis + 1] * node.dims("strides")[axis] +
                        parts[axis - first] * node.dims("dilations")[axis];
    window[axis] = 1;
  }
  for (const std::string key : {"strides", "dilations", "before", "after"}) {
    Shape values = node.dims(key);
    std::fill(values.begin() + static_cast<ptrdiff_t>(first), values.end(),
              key == "before" || key == "after" ? 0 : 1);
    node.attributes[key] = values;
  }
  const Value image =
      reindex(graph, padded(graph, node.operands[0], before, after), shape, indices);
  node.operands = {graph.add(Op::copy, {rounded_up(graph, image, axes + 1)}, {}, node.layer),
                   rounded_up(graph, reshape(graph, node.operands[1], window), axes)};
  return graph.add(std::move(node));
}

}  // namespace

Graph gather_taps(const Graph &graph, const Target &target) {
  if (target.backend != Backend::cuda || !is_hopper(target)) {
    return graph;
  }
  return rewrite(graph, [&](Graph &result, const Node &node, Value) -> std::optional<Value> {
    if (node.op != Op::convolution || node.integer("groups") > 1 || node.rank() < 3 ||
        node.attributes.contains("schedule") ||
        !is_half(tensor_core_operands(node.type, target).value_or(ElementType::f32))) {
      return std::nullopt;
    }
    const Shape filters = result[node.operands[1]].shape;
    const int64_t channels = filters.rbegin()[1].evaluate({});
    if (channels == 0 || channels >= 2 * run ||
        element_count(result[node.operands[0]].shape).range().min == 0) {
      return std::nullopt;
    }
    size_t first = filters.size() - 3;
    while (first > 0 && always_at_most(filters[first - 1], node.dims("strides")[first - 1])) {
      --first;
    }
    return with_taps_from(result, node, first);
  });
}

}  // namespace frit
