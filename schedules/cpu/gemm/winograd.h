#pragma once

#include <vector>

#include "ir/graph.h"

namespace frit {

// Winograd's way to `size` outputs of a window of three, with `size + 2` products:
//
//   outputs = gather * ((transform * window) . (spread * inputs))
//
// The matrices come from evaluating polynomials at a few points, and apply to each axis in turn.
//
// A convolution runs by it if it has the attribute `winograd`, which is that size. Its filters are
// then 3×3 ones, prepared as below.
struct Winograd {
  using Matrix = std::vector<std::vector<double>>;

  static constexpr int window = 3;

  // `size` is 2 or 4.
  explicit Winograd(int size);

  int outputs() const { return static_cast<int>(gather.size()); }
  int points() const { return static_cast<int>(spread.size()); }

  // Prepared filters are [rows, 1, channels, filters]. There is a row for each point of a tile,
  // then one for each plain tap, and last one of the least input that is too large for the
  // algorithm.
  int first_tap_row() const { return points() * points(); }
  int limit_row() const { return first_tap_row() + window * window; }
  int rows() const { return limit_row() + 1; }

  Matrix spread;     // [points, inputs]
  Matrix transform;  // [points, window]
  Matrix gather;     // [outputs, points]
};

// What a convolution with `winograd` means, in plain ops. Stored artifacts also have filters of
// [points, points, channels, filters], with the transformed taps alone, which no kernel takes.
Value plain_convolution(Graph &graph, Node node);

}  // namespace frit
