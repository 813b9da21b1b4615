#include "schedules/cpu/gemm/live_taps.h"

#include <algorithm>

#include "ir/compose.h"
#include "kernel/machine.h"

namespace frit::cpu {
namespace {

// Its shapes have an extent for each axis of the window.
struct Tap {
  Indices place;
  Shape first_result;  // of those for which it sees the image
  Shape first_pixel;
  Shape extents;

  double pixels() const { return nominal(element_count(extents)); }
};

// Those that see the most come last.
std::vector<Tap> taps_of(const Graph &graph, const Node &node, const Shape &window) {
  const Shape &image = graph[node.operands[0]].shape;
  std::vector<Tap> taps;
  for (int64_t index = 0; index < element_count(window).range().max; ++index) {
    Tap &tap = taps.emplace_back(Tap{.place = unflatten(index, window)});
    for (size_t axis = 0; axis < window.size(); ++axis) {
      const Dim shift = tap.place[axis] * node.dims("dilations")[axis] - node.dims("before")[axis];
      const Dim first = max(0 - shift, 0);
      tap.first_result.push_back(first);
      tap.first_pixel.push_back(first + shift);
      tap.extents.push_back(max(min(node.shape[axis + 1], image[axis + 1] - shift) - first, 0));
    }
  }
  std::ranges::sort(taps, {}, &Tap::pixels);
  return taps;
}

bool pays(const std::vector<Tap> &taps, const Node &node, const Dim &channels, double most_live) {
  constexpr double products_in_a_launch = 500'000;
  double live = 0;
  double launches = -1;
  for (const Tap &tap : taps) {
    live += tap.pixels() / nominal(element_count({node.shape.begin() + 1, node.shape.end() - 1}));
    launches += tap.pixels() > 0 ? 1 : 0;
  }
  const double spared = static_cast<double>(taps.size()) - live;
  return live <= most_live * static_cast<double>(taps.size()) &&
         spared * nominal(element_count(node.shape) * channels) >= launches * products_in_a_launch;
}

// Where it sees padding, its weights times 0, which is NaN if one of them is not finite.
Value term_of(Graph &graph, const Node &node, const Tap &tap) {
  const int axes = node.rank() - 2;
  Value weights = node.operands[1];
  for (int axis = 0; axis < axes; ++axis) {
    weights = slice(graph, weights, axis, tap.place[axis], 1);
  }
  const Value zeros = with_number(graph, Op::multiply, matrix_transpose(graph, weights), 0);
  const Value outside = broadcast(graph, reduced(graph, zeros, "add", node.layer), node.shape);
  if (tap.pixels() == 0) {
    return outside;
  }
  Value image = node.operands[0];
  Shape before(node.rank());
  Shape after(node.rank());
  for (int axis = 0; axis < axes; ++axis) {
    image = slice(graph, image, axis + 1, tap.first_pixel[axis], tap.extents[axis]);
    before[axis + 1] = tap.first_result[axis];
    after[axis + 1] = node.shape[axis + 1] - before[axis + 1] - tap.extents[axis];
  }
  Attributes attributes = node.attributes;
  attributes["before"] = attributes["after"] = Shape(axes);
  attributes["dilations"] = Shape(axes, 1);
  const Value inside = graph.add(Op::convolution, {image, weights}, attributes, node.layer);
  if (graph[inside].shape == node.shape) {
    return inside;
  }
  const auto surrounded = [&](Value value) { return padded(graph, value, before, after); };
  const Value is_inside = surrounded(filled(graph, ElementType::boolean, graph[inside].shape, 1));
  return graph.add(Op::select, {is_inside, surrounded(inside), outside}, {}, node.layer);
}

}  // namespace

std::optional<Value> by_live_taps(Graph &graph, const Node &convolution, double most_live) {
  constexpr int64_t most_taps = 27;
  const Shape image = graph[convolution.operands[0]].shape;
  const Shape &filters = graph[convolution.operands[1]].shape;
  const Shape window(filters.begin(), filters.end() - 2);
  if (!static_extents({image.begin() + 1, image.end()}) ||
      !static_extents({convolution.shape.begin() + 1, convolution.shape.end()}) ||
      !static_extents(window) || !always_at_most(element_count(window), most_taps) ||
      !always_at_most(32, image.back()) || element_count(convolution.shape) == 0) {
    return std::nullopt;
  }
  const std::vector<Tap> taps = taps_of(graph, convolution, window);
  if (!pays(taps, convolution, image.back(), most_live)) {
    return std::nullopt;
  }
  std::optional<Value> sum;
  for (const Tap &tap : taps) {
    const Value term = term_of(graph, convolution, tap);
    sum = sum ? graph.add(Op::add, {*sum, term}, {}, convolution.layer) : term;
  }
  return sum;
}

}  // namespace frit::cpu
