#include <algorithm>
#include <array>
#include <limits>
#include <random>

#include "checks.h"

namespace frit::checks {
namespace {

struct Axis {
  int64_t input = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;
  int64_t output = 1;
};

struct Case {
  Axis rows;
  Axis columns;
  int64_t groups = 1;
  int64_t depth = 1;
  int64_t width = 1;
};

// The output that each pair of an input and a tap adds to, where there is one.
std::vector<std::array<int64_t, 3>> terms_of(const Axis &axis) {
  std::vector<std::array<int64_t, 3>> terms;
  for (int64_t pair = 0; pair < axis.input * axis.taps; ++pair) {
    const int64_t input = pair / axis.taps;
    const int64_t tap = pair % axis.taps;
    const int64_t output = input * axis.stride + tap * axis.dilation - axis.before;
    if (output >= 0 && output < axis.output) {
      terms.push_back({input, tap, output});
    }
  }
  return terms;
}

Reals spread(const Case &c, const Reals &x, const Reals &weights) {
  Reals y(c.groups * c.width * c.rows.output * c.columns.output, 0);
  for (int64_t pair = 0; pair < c.groups * c.depth * c.width; ++pair) {
    const int64_t channel = pair / c.width;
    const int64_t filter = channel / c.depth * c.width + pair % c.width;
    for (const auto &[row, row_tap, to_row] : terms_of(c.rows)) {
      for (const auto &[column, column_tap, to_column] : terms_of(c.columns)) {
        y[(filter * c.rows.output + to_row) * c.columns.output + to_column] +=
            x[(channel * c.rows.input + row) * c.columns.input + column] *
            weights[(pair * c.rows.taps + row_tap) * c.columns.taps + column_tap];
      }
    }
  }
  return y;
}

// Checks the values, and counts the convolutions that they took.
int64_t check_case(const Case &c) {
  const auto numbers = [](int64_t count, int64_t period) {
    Reals values(count);
    for (int64_t index = 0; index < count; ++index) {
      values[index] = static_cast<double>(1 + index * index % period);
    }
    return values;
  };
  const auto &[rows, columns, groups, depth, width] = c;
  Reals x = numbers(groups * depth * rows.input * columns.input, 101);
  x[x.size() / 3] = std::numeric_limits<double>::infinity();
  const Reals weights = numbers(groups * depth * width * rows.taps * columns.taps, 103);

  Builder model;
  const Array y = transposed_convolution(
      reals(model, {1, groups * depth, rows.input, columns.input}, x),
      reals(model, {groups * depth, width, rows.taps, columns.taps}, weights), {},
      {.strides = {rows.stride, columns.stride},
       .dilations = {rows.dilation, columns.dilation},
       .before = {rows.before, columns.before}},
      {rows.output, columns.output}, groups);
  CHECK(values_of(y) == spread(c, x, weights));
  int64_t convolutions = 0;
  for (Value value = 0; value < model.graph().size(); ++value) {
    convolutions += model.graph()[value].op == Op::convolution ? 1 : 0;
  }
  return convolutions;
}

TEST_CASE("a transposed convolution takes a convolution for each size of its phases' windows") {
  const auto square = [](const Axis &axis) { return check_case({axis, axis, 1, 2, 8}); };
  CHECK(square({.input = 3, .taps = 4, .stride = 2, .before = 1, .output = 6}) == 1);
  CHECK(square({.input = 3, .taps = 7, .stride = 3, .before = 2, .output = 9}) == 4);
  CHECK(square({.input = 3, .taps = 3, .dilation = 2, .before = 2, .output = 3}) == 1);
  CHECK(square({.input = 3, .taps = 2, .stride = 2, .output = 6}) == 0);
}

TEST_CASE("a transposed convolution spreads an input over its window, and no further") {
  std::mt19937 random(1);
  const auto from = [&](int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random() % (high - low + 1));
  };
  const auto axis = [&] {
    Axis drawn = {from(1, 3), from(1, 6), from(1, 3), std::max<int64_t>(from(-2, 2), 1)};
    const int64_t full = (drawn.input - 1) * drawn.stride + (drawn.taps - 1) * drawn.dilation + 1;
    drawn.before = from(0, full);
    drawn.output = from(1, full - drawn.before + drawn.stride);
    return drawn;
  };
  int by_phases = 0;
  for (int number = 0; number < 200; ++number) {
    CAPTURE(number);
    const Case drawn = {axis(), axis(), from(1, 2), from(7, 9), from(7, 9)};
    by_phases += check_case(drawn) > 0 ? 1 : 0;
  }
  CHECK(by_phases > 40);
  CHECK(by_phases < 160);
}

}  // namespace
}  // namespace frit::checks
