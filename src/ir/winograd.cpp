#include "ir/winograd.h"

#include <cmath>

#include "ir/error.h"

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
