// Calls each layer, and prints its largest difference from a plain loop in double precision.
// Halide lists the innermost axis first, so each shape here is that of the .frit file reversed.

#include <HalideBuffer.h>

#include <cmath>
#include <cstdio>
#include <random>
#include <vector>

#include "convolution.h"
#include "layer_norm.h"
#include "matmul.h"

namespace {

using Floats = Halide::Runtime::Buffer<float>;

Floats random_floats(const std::vector<int> &extents) {
  static std::mt19937 generator;
  Floats floats(extents);
  floats.for_each_value([](float &value) { value = std::normal_distribution<float>()(generator); });
  return floats;
}

template <typename Expected>
void report(const char *name, const Floats &actual, const Expected &expected) {
  double largest = 0;
  actual.for_each_element([&](const int *at) {
    const double difference = std::abs(actual(at) - expected(at));
    largest = std::isnan(difference) ? INFINITY : std::fmax(largest, difference);
  });
  std::printf("%s %g\n", name, largest);
}

void check_matmul(int rows, int depth, int columns) {
  Floats left = random_floats({depth, rows});
  Floats right = random_floats({columns, depth});
  Floats product(columns, rows);
  matmul(left, right, product);
  report("matmul", product, [&](const int *at) {
    double sum = 0;
    for (int k = 0; k < depth; ++k) {
      sum += double{left(k, at[1])} * right(at[0], k);
    }
    return sum;
  });
}

void check_convolution(int height, int width) {
  Floats image = random_floats({8, width, height, 1});
  Floats filters = random_floats({24, 8, 3, 3});
  Floats features(24, width, height, 1);
  convolution(image, filters, features);
  report("convolution", features, [&](const int *at) {
    double sum = 0;
    filters.sliced(0, at[0]).for_each_element([&](int channel, int across, int down) {
      const int x = at[1] + across - 1;
      const int y = at[2] + down - 1;
      if (image.contains(channel, x, y, 0)) {
        sum += double{image(channel, x, y, 0)} * filters(at[0], channel, across, down);
      }
    });
    return sum;
  });
}

void check_layer_norm(int rows, int width) {
  Floats x = random_floats({width, rows});
  Floats normalised(width, rows);
  layer_norm(x, normalised);
  report("layer_norm", normalised, [&](const int *at) {
    double mean = 0;
    double variance = 0;
    const Floats row = x.sliced(1, at[1]);
    row.for_each_value([&](float value) { mean += double{value} / width; });
    row.for_each_value([&](float value) { variance += std::pow(value - mean, 2) / width; });
    return (row(at[0]) - mean) / std::sqrt(variance + 1e-5);
  });
}

}  // namespace

int main() {
  check_matmul(1, 1, 1);
  check_matmul(157, 61, 203);
  check_convolution(1, 1);
  check_convolution(17, 23);
  check_layer_norm(1, 1);
  check_layer_norm(100, 389);
}
