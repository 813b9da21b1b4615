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

// The taps of filters that have only their transform, by a left inverse of that on both axes.
Value recovered_taps(Graph &graph, Value filters, const Winograd &winograd) {
  const int64_t points = winograd.points();
  std::vector<double> inverse(Winograd::window * points);
  inverse[0] = 1 / winograd.transform[0][0];
  inverse[points + 1] = 0.5 / winograd.transform[1][1];
  inverse[points + 2] = -inverse[points + 1];
  inverse.back() = 1;
  const Value matrix =
      constant(graph, Tensor::of_reals(ElementType::f32, {Winograd::window, points}, inverse));
  for (int axis = 0; axis < 2; ++axis) {
    Shape shape = graph[filters].shape;
    const Value rows = reshape(graph, filters, {points, element_count(shape) / points});
    shape[0] = Winograd::window;
    const Value recovered = reshape(graph, graph.add(Op::matmul, {matrix, rows}), shape);
    filters = transpose(graph, recovered, {1, 0, 2, 3});
  }
  return filters;
}

Value plain_taps(Graph &graph, Value filters, const Winograd &winograd) {
  const Shape rows = graph[filters].shape;
  if (rows.size() == 4 && rows[0] == winograd.points() && rows[1] == winograd.points()) {
    return recovered_taps(graph, filters, winograd);
  }
  if (rows.size() != 4 || rows[0] != winograd.rows() || rows[1] != 1 ||
      !always_divides(16, rows[2]) || !always_divides(16, rows[3])) {
    fail("its filters are not transformed, or their channels are not multiples of 16");
  }
  const Shape taps = {Winograd::window, Winograd::window, rows[2], rows[3]};
  const Indices tap = axes_of(taps);
  const Dim row = tap[0] * Winograd::window + tap[1] + winograd.first_tap_row();
  return reindex(graph, filters, taps, {row, 0, tap[2], tap[3]});
}

const Substitution substitution("winograd", plain_convolution);

}  // namespace

Winograd::Winograd(int size) {
  if (size != 2 && size != 4) {
    fail("Winograd's tiles have 2 or 4 outputs a side, not {}", size);
  }
  // Points near 1 lose fewer bits than the usual 1 and 2. The last point is infinity.
  const std::vector<double> finite =
      size == 2 ? std::vector<double>{0, 1, -1} : std::vector<double>{0, 0.625, -0.625, 1.5, -1.5};
  gather.resize(size);
  for (size_t index = 0; index < finite.size(); ++index) {
    const double point = finite[index];
    double divisor = 1;
    for (const double other : finite) {
      divisor *= other == point ? 1 : point - other;
    }
    spread.push_back(vanishing(finite, index));
    transform.push_back({1 / divisor, point / divisor, point * point / divisor});
    for (int power = 0; power < size; ++power) {
      gather[power].push_back(std::pow(point, power));
    }
  }
  spread.push_back(vanishing(finite, finite.size()));
  transform.push_back({0, 0, 1});
  for (int power = 0; power < size; ++power) {
    gather[power].push_back(power == size - 1 ? 1 : 0);
  }
}

Value plain_convolution(Graph &graph, Node node) {
  const Winograd winograd(static_cast<int>(std::clamp<int64_t>(node.integer("winograd"), 0, 8)));
  const Shape ones = {1, 1};
  if (node.op != Op::convolution || node.integer("groups") != 1 || node.dims("strides") != ones ||
      node.dims("dilations") != ones || graph[node.operands[0]].type != ElementType::f32) {
    fail("`winograd` is for a dense two-dimensional f32 convolution of stride 1");
  }
  node.operands[1] = plain_taps(graph, node.operands[1], winograd);
  node.attributes.erase("winograd");
  const Value result = graph.add(node.op, node.operands, node.attributes, node.layer);
  for (const Dim &side : {graph[result].shape[1], graph[result].shape[2]}) {
    if (!side.constant() || !always_at_most(winograd.outputs(), side)) {
      fail("its sides are not fixed, or are shorter than a tile");
    }
  }
  return result;
}

}  // namespace frit
