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

// The same convolution, by the plain taps among the prepared filters.
Value plain_convolution(Graph &graph, Node node) {
  const Winograd winograd(static_cast<int>(std::clamp<int64_t>(node.integer("winograd"), 0, 8)));
  const Shape ones = {1, 1};
  if (node.op != Op::convolution || node.integer("groups") != 1 || node.dims("strides") != ones ||
      node.dims("dilations") != ones || graph[node.operands[0]].type != ElementType::f32) {
    fail("`winograd` is for a dense two-dimensional f32 convolution of stride 1");
  }
  const Shape rows = graph[node.operands[1]].shape;
  if (rows.size() != 4 || rows[0] != winograd.rows() || rows[1] != 1 ||
      !always_divides(16, rows[2]) || !always_divides(16, rows[3])) {
    fail("its filters are not transformed, or their channels are not multiples of 16");
  }
  const Shape taps = {Winograd::window, Winograd::window, rows[2], rows[3]};
  const Indices tap = axes_of(taps);
  const Dim row = tap[0] * Winograd::window + tap[1] + winograd.first_tap_row();
  node.operands[1] = reindex(graph, node.operands[1], taps, {row, 0, tap[2], tap[3]});
  node.attributes.erase("winograd");
  const Value result = graph.add(node.op, node.operands, node.attributes);
  for (const Dim &side : {graph[result].shape[1], graph[result].shape[2]}) {
    if (!side.constant() || !always_divides(winograd.outputs(), side)) {
      fail("its tiles are not whole");
    }
  }
  return result;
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

}  // namespace frit
