#include "schedules/cpu/gemm/winograd_filters.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "ir/compose.h"
#include "kernel/machine.h"

namespace frit::cpu {
namespace {

// The least input that could overflow in the transforms. If a few weights are far above the rest it
// is 0, since the transform of a filter would lose its other taps beside such a one.
Value input_limit(Graph &graph, Value taps) {
  const Shape shape = graph[taps].shape;
  const auto map = [&](Op op, Value left, double right) {
    return graph.add(op, {left, filled(graph, graph[left].type, graph[left].shape, right)});
  };
  const auto fold = [&](const std::string &combine, Value matrix) {
    return reduced(graph, reduced(graph, matrix, combine), combine);
  };
  const Value sizes = graph.add(Op::abs, {taps});
  const Value greatest = fold("maximum", sizes);
  const Value is_far_below =
      graph.add(Op::less, {map(Op::multiply, sizes, 4096), broadcast(graph, greatest, shape)});
  // Of the weights that are not 0, one in 1,024 must be near the greatest.
  const auto number = [&](double value) { return filled(graph, ElementType::f32, shape, value); };
  const Value against = graph.add(Op::select, {map(Op::equal, sizes, 0), number(0), number(1)});
  const Value votes = fold("add", graph.add(Op::select, {is_far_below, against, number(-1024)}));
  const Value limit = graph.add(
      Op::divide, {filled(graph, ElementType::f32, {}, 1e30), map(Op::maximum, greatest, 1)});
  // A NaN among the weights makes the limit 0 too, as does one that the transform could overflow.
  const Value is_even =
      graph.add(Op::bit_and, {map(Op::less_equal, votes, 0), map(Op::less, greatest, 1e30)});
  return graph.add(Op::select, {is_even, limit, filled(graph, ElementType::f32, {}, 0)});
}

// The geometric middle of a side's range, since one size of tile must serve all of it.
int64_t typical(const Dim &side) {
  const auto [least, most] = side.range();
  const double middle = std::sqrt(std::max<double>(least, 1) * static_cast<double>(most));
  return std::llround(most == Range::unbounded ? nominal(side) : middle);
}

// What one part of the window gives to one point, for each of all the window's taps.
std::vector<double> shares_of_taps(const WinogradAxis &axis, int point, int part) {
  std::vector<double> shares(static_cast<size_t>(axis.parts) * axis.part_taps());
  std::ranges::copy(axis.transform[point], shares.begin() + ptrdiff_t{part} * axis.part_taps());
  shares.resize(axis.taps);
  return shares;
}

Value transformed(Graph &graph, Value filters, const Winograd &winograd) {
  const auto &[down, across] = winograd;
  std::vector<double> both_axes;
  for (int row = 0; row < winograd.products(); ++row) {
    const int point = row / winograd.parts();
    const int part = row % winograd.parts();
    for (const double y : shares_of_taps(down, point / across.points(), part / across.parts)) {
      for (const double x : shares_of_taps(across, point % across.points(), part % across.parts)) {
        both_axes.push_back(y * x);
      }
    }
  }
  const int64_t taps = int64_t{down.taps} * across.taps;
  const Shape shape = graph[filters].shape;
  const Value matrix =
      constant(graph, Tensor::of_reals(ElementType::f32, {winograd.products(), taps}, both_axes));
  const Value dense = graph.add(Op::copy, {reshape(graph, filters, {taps, shape[2] * shape[3]})});
  const Value limit = broadcast(graph, input_limit(graph, dense), {1, shape[2] * shape[3]});
  const Value rows = concat(graph, {graph.add(Op::matmul, {matrix, dense}), dense, limit}, 0);
  return reshape(graph, rows, {winograd.rows(), 1, shape[2], shape[3]});
}

}  // namespace

WinogradChoice choose_winograd(const Shape &result, const Shape &filters, const Shape &dilations,
                               const Target &target) {
  constexpr int64_t most_taps = 49;
  const std::array sides = {typical(result[1]), typical(result[2])};
  const auto steps = static_extents(dilations);
  const Shape window = {filters[0], filters[1]};
  const int64_t taps = element_count(window).constant().value_or(0);
  const auto is_deep = [](const Dim &extent) {
    return always_divides(16, extent) && always_at_most(32, extent);
  };
  // In 16 bits the transforms would lose too much, and printed C++ does not unroll them.
  if (target.as_cpp || stored_type(target.precision) != ElementType::f32 || !steps || taps < 2 ||
      taps > most_taps || !is_deep(filters[2]) || !is_deep(filters[3])) {
    return {};
  }
  // With fewer tiles than this, the larger weights repay neither their reading nor their memory.
  const int64_t fewest_tiles = window[0] == 1 || window[1] == 1 ? 48 : 25;
  WinogradChoice best;
  for (int size = Winograd::most_points(window) - 1; size >= 2; --size) {
    const Winograd winograd(size, window);
    const int64_t tiles = (winograd.down.tiles(sides.front(), steps->front()) *
                           winograd.across.tiles(sides.back(), steps->back()))
                              .evaluate({});
    const double share = static_cast<double>(tiles * winograd.products()) /
                         static_cast<double>(sides.front() * sides.back() * taps);
    if (sides.front() >= winograd.down.outputs() && sides.back() >= winograd.across.outputs() &&
        share < std::min(best.share, 11.0 / 18) &&
        always_at_most(fewest_tiles, tiles * max(result[0], 1))) {
      best = {size, share};
    }
  }
  return best;
}

void use_winograd(Graph &graph, Node &convolution, int size) {
  const Shape &filters = graph[convolution.operands[1]].shape;
  convolution.attributes["winograd"] = Dim(size);
  if (const Shape window = {filters[0], filters[1]}; window != Shape{3, 3}) {
    convolution.attributes["window"] = window;
  }
  convolution.operands[1] = transformed(graph, convolution.operands[1], Winograd(convolution));
}

}  // namespace frit::cpu
