#include "schedules/cpu/gemm/winograd.h"

#include <algorithm>
#include <cmath>

#include "ir/compose.h"
#include "ir/error.h"
#include "ir/substitution.h"

namespace frit {
namespace {

// The monic polynomial whose roots are all of `points` but one, lowest power first.
std::vector<double> vanishing(const std::vector<double> &points, size_t left_out) {
  std::vector<double> coefficients(points.size() + 1);
  coefficients[0] = 1;
  for (size_t index = 0; index < points.size(); ++index) {
    if (index == left_out) {
      continue;
    }
    for (size_t power = points.size(); power > 0; --power) {
      coefficients[power] = coefficients[power - 1] - points[index] * coefficients[power];
    }
    coefficients[0] *= -points[index];
  }
  return coefficients;
}

// Besides infinity. Those near 1 lose the fewest bits.
std::vector<double> finite_points(int points) {
  switch (points) {
    case 1:
      return {};
    case 4:
      return {0, 1, -1};
    case 6:
      return {0, 0.625, -0.625, 1.5, -1.5};
    default:
      return {0, 0.5, -0.5, 1, -1, 2, -2};
  }
}

int bounded(const Dim &number) {
  constexpr int64_t most = 64;
  if (!number.constant() || !always_at_most(1, number) || !always_at_most(number, most)) {
    fail("Winograd's tiles and windows have 1 to {} elements a side, not {}", most, number.text());
  }
  return static_cast<int>(number.evaluate({}));
}

WinogradAxis axis_of(int size, const Shape &window, size_t axis) {
  const int most_points = Winograd::most_points(window);
  return {size, bounded(window[axis]), most_points};
}

// The taps of 3×3 filters that have only their transform, by a left inverse of that on both axes.
Value recovered_taps(Graph &graph, Value filters, const WinogradAxis &each) {
  const int64_t points = each.points();
  std::vector<double> inverse(each.taps * points);
  inverse[0] = 1 / each.transform[0][0];
  inverse[points + 1] = 0.5 / each.transform[1][1];
  inverse[points + 2] = -inverse[points + 1];
  inverse.back() = 1;
  const Value matrix =
      constant(graph, Tensor::of_reals(ElementType::f32, {each.taps, points}, inverse));
  for (int axis = 0; axis < 2; ++axis) {
    Shape shape = graph[filters].shape;
    const Value rows = reshape(graph, filters, {points, element_count(shape) / points});
    shape[0] = each.taps;
    const Value recovered = reshape(graph, graph.add(Op::matmul, {matrix, rows}), shape);
    filters = transpose(graph, recovered, {1, 0, 2, 3});
  }
  return filters;
}

Value plain_taps(Graph &graph, const Node &node, const Winograd &winograd) {
  const Value filters = node.operands[1];
  const Shape rows = graph[filters].shape;
  const int points = winograd.down.points();
  if (!node.attributes.contains("window") && rows.size() == 4 && rows[0] == points &&
      rows[1] == points) {
    return recovered_taps(graph, filters, winograd.down);
  }
  if (rows.size() != 4 || rows[0] != winograd.rows() || rows[1] != 1 ||
      !always_divides(16, rows[2]) || !always_divides(16, rows[3])) {
    fail("its filters are not transformed, or their channels are not multiples of 16");
  }
  const Shape taps = {winograd.down.taps, winograd.across.taps, rows[2], rows[3]};
  const Indices tap = axes_of(taps);
  const Dim row = tap[0] * taps[1] + tap[1] + winograd.products();
  return reindex(graph, filters, taps, {row, 0, tap[2], tap[3]});
}

const Substitution substitution("winograd", plain_convolution);

}  // namespace

WinogradAxis::WinogradAxis(int size, int window, int most_points) : taps(window) {
  if (size < 2 || size >= most_points) {
    fail("Winograd's tiles have 2 to {} outputs a side, not {}", most_points - 1, size);
  }
  size = taps == 1 ? 1 : size;
  parts = (taps - 1) / (most_points - size + 1) + 1;
  // With 0 and infinity, the points come in pairs.
  const int count = taps == 1 ? 1 : (size + (taps - 1) / parts + 1) / 2 * 2;
  const std::vector<double> finite = finite_points(count);
  const int part = count - size + 1;
  gather.resize(size);
  for (size_t index = 0; index < finite.size(); ++index) {
    const double point = finite[index];
    double divisor = 1;
    for (const double other : finite) {
      divisor *= other == point ? 1 : point - other;
    }
    spread.push_back(vanishing(finite, index));
    transform.emplace_back();
    for (int power = 0; power < part; ++power) {
      transform.back().push_back(std::pow(point, power) / divisor);
    }
    for (int power = 0; power < size; ++power) {
      gather[power].push_back(std::pow(point, power));
    }
  }
  spread.push_back(vanishing(finite, finite.size()));
  transform.emplace_back(part).back() = 1;
  for (int power = 0; power < size; ++power) {
    gather[power].push_back(power == size - 1 ? 1 : 0);
  }
}

Winograd::Winograd(int size, const Shape &window)
    : down(axis_of(size, window, 0)), across(axis_of(size, window, 1)) {}

Winograd::Winograd(const Node &convolution)
    : Winograd(bounded(convolution.dim("winograd")), convolution.attributes.contains("window")
                                                         ? convolution.dims("window")
                                                         : Shape{3, 3}) {}

int Winograd::most_points(const Shape &window) {
  if (window.size() != 2) {
    fail("Winograd's window has two sides");
  }
  return window[0] == 1 || window[1] == 1 ? 8 : 6;
}

Value plain_convolution(Graph &graph, Node node) {
  if (node.op != Op::convolution || node.integer("groups") != 1 ||
      node.dims("strides") != Shape{1, 1} || graph[node.operands[0]].type != ElementType::f32) {
    fail("`winograd` is for a dense two-dimensional f32 convolution of stride 1");
  }
  const Winograd winograd(node);
  node.operands[1] = plain_taps(graph, node, winograd);
  node.attributes.erase("winograd");
  node.attributes.erase("window");
  return graph.add(node.op, node.operands, node.attributes, node.layer);
}

}  // namespace frit
