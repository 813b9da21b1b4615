#pragma once

#include <vector>

#include "ir/graph.h"

namespace frit {

// Winograd's way to several outputs of a window along one axis, with a product at each of a few
// points:
//
//   outputs = gather * ((transform * window) . (spread * inputs))
//
// The matrices come from evaluating polynomials at those points. A window that would take too many
// is cut into parts, whose products are summed. Zeros fill up the last.
struct WinogradAxis {
  using Matrix = std::vector<std::vector<double>>;

  WinogradAxis(int size, int window, int most_points);

  int outputs() const { return static_cast<int>(gather.size()); }
  int points() const { return static_cast<int>(spread.size()); }
  int part_taps() const { return points() - outputs() + 1; }
  // The tiles of a dilated window interleave. So many outputs are those of one set of them.
  int64_t span(int64_t dilation) const { return taps == 1 ? 1 : outputs() * dilation; }
  Dim tiles(const Dim &side, int64_t dilation) const {
    return ceil_divide(side, span(dilation)) * (span(dilation) / outputs());
  }

  int taps;
  int parts = 1;
  Matrix spread;     // [points, inputs]
  Matrix transform;  // [points, part_taps]
  Matrix gather;     // [outputs, points]
};

// Both axes of an image. A convolution runs by it if it has the attribute `winograd`, which is the
// outputs of a tile along each axis of more than one tap, and `window` unless that is 3×3.
struct Winograd {
  Winograd(int size, const Shape &window);
  explicit Winograd(const Node &convolution);

  // Along one axis. More would lose too many bits.
  static int most_points(const Shape &window);

  int outputs() const { return down.outputs() * across.outputs(); }
  int parts() const { return down.parts * across.parts; }
  // For each channel and filter of a tile.
  int products() const { return down.points() * across.points() * parts(); }

  // Prepared filters are [rows, 1, channels, filters]. There is a row for each part at each point,
  // then one for each plain tap, and last one of the least input that is too large for the
  // algorithm.
  int limit_row() const { return products() + down.taps * across.taps; }
  int rows() const { return limit_row() + 1; }

  WinogradAxis down;
  WinogradAxis across;
};

// What a convolution with `winograd` means, in plain ops. Stored artifacts also have filters of
// [points, points, channels, filters], with the transformed taps alone, which no kernel takes.
Value plain_convolution(Graph &graph, Node node);

}  // namespace frit
