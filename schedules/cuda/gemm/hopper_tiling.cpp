#include "schedules/cuda/gemm/hopper_tiling.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "schedules/cuda/mma/tensor_cores.h"

namespace frit::cuda {
namespace {

double blocks_of(const Tiling &tiling, const GemmSize &size) {
  const auto count = [](int64_t extent, int tile) {
    return std::ceil(static_cast<double>(extent) / tile);
  };
  return count(size.rows, tiling.rows * tiling.pair) * tiling.pair *
         count(size.columns, tiling.columns) * static_cast<double>(size.batches) * tiling.splits;
}

// In nanoseconds, less what every tiling takes. The factors are fitted to the times of all legal
// tilings of some twenty products and convolutions on an H200.
double estimate(const Tiling &tiling, const GemmSize &size) {
  const double blocks = blocks_of(tiling, size);
  const double steps = static_cast<double>(size.steps) / tiling.splits;
  // A cluster lies within one group of multiprocessors, so large ones of lone blocks leave some
  // out.
  const double waves =
      std::ceil(blocks / (tiling.splits > 2 && steps >= streamed_steps ? 120 : multiprocessors));
  const double area = tiling.rows * tiling.columns;
  // A ring that holds the whole depth keeps the right operand from one tile to the next.
  const double ring_rows = tiling.consumers == 1 ? 800 : 1600;
  const bool keeps_right = waves > 2 && size.batches == 1 && tiling.pair == 1 &&
                           size.columns <= tiling.columns &&
                           steps * (tiling.rows + tiling.columns) <= ring_rows;
  const double copied_rows = static_cast<double>(std::min<int64_t>(tiling.rows, size.rows)) *
                                 (size.straddles_lines ? 2 : 1) +
                             (keeps_right ? 0 : static_cast<double>(tiling.columns) / tiling.pair);
  const double step = size.passes > 1 ? 200 + 0.0215 * area * size.passes
                                      : std::hypot(0.015 * area, 0.89 * copied_rows);
  // A step takes this long if no other block or team fills its gaps.
  const double lone_step =
      size.passes > 1 && tiling.consumers == 1 ? step + 100 : std::max(step, 160.0);
  // Blocks that split a depth do not stay for another tile, so each pair of waves pays again.
  const double cluster = tiling.splits > 1
                             ? (590.0 * tiling.splits + 0.13 * area) * std::ceil(waves / 2)
                         : tiling.pair > 1 ? 2700
                                           : 0;
  // Blocks that fill their multiprocessors keep the next kernel from starting early.
  const double crowding =
      tiling.consumers > 1 ? 650 : std::clamp(500 * (blocks / multiprocessors - 1), 0.0, 650.0);
  // Other widths are stored in half lines of the cache.
  const bool has_halves = tiling.columns % 64 != 0 && tiling.consumers > 1 && size.passes == 1;
  const double stored = area * (has_halves ? 1.3 : 1);
  if (tiling.consumers > tiling.teams) {
    const double epilogue = (tiling.consumers > 2 ? 0.072 : 0.084) * stored;
    return cluster + crowding + waves * (lone_step * steps + epilogue);
  }
  const double epilogue = 0.23 * stored / tiling.splits;
  return cluster + crowding +
         std::max(waves * step * steps + epilogue,
                  std::ceil(waves / 2) * (lone_step * steps + epilogue));
}

std::vector<Tiling> candidates(const GemmSize &size) {
  std::vector<Tiling> tilings;
  for (const int columns : tile_widths) {
    for (const int splits : {1, 2, 4, 8}) {
      tilings.push_back({.columns = columns, .splits = splits});
    }
    // Its use is to make the tiles come to whole waves.
    if (columns >= 128 && size.has_fixed_rows) {
      tilings.push_back({.rows = 192, .columns = columns, .consumers = 3});
    }
    for (const int pair : {1, 2}) {
      tilings.push_back({.rows = 128, .columns = columns, .consumers = 2, .pair = pair});
      for (const int rows : {64, 128}) {
        tilings.push_back({rows, columns, 2, 2, 1, pair});
      }
    }
  }
  return tilings;
}

}  // namespace

bool is_legal(const Tiling &tiling, const GemmSize &size) {
  if (tiling.teams > tiling.consumers) {
    return false;
  }
  if (tiling.rows * tiling.teams % (64 * tiling.consumers) != 0 ||
      (tiling.consumers > 2 && (tiling.teams > 1 || size.passes > 1))) {
    return false;
  }
  // Split operands take a second set of sums, and leave gaps that only another warpgroup can fill.
  if (size.passes > 1 && (tiling.teams > 1 || tiling.rows > 64 * tiling.consumers ||
                          tiling.columns > (tiling.consumers == 1 ? 96 : 128))) {
    return false;
  }
  const int group_rows = tiling.rows * tiling.teams / tiling.consumers;
  const int registers = group_rows * tiling.columns / 128;
  const bool repays_uneven_shares = size.steps >= 64 && blocks_of(tiling, size) <= multiprocessors;
  const bool can_split = tiling.consumers == 1 && tiling.rows == 64 && tiling.pair == 1 &&
                         size.can_split &&
                         (size.steps % tiling.splits == 0 || repays_uneven_shares);
  return registers <= (tiling.consumers == 1   ? 64
                       : tiling.consumers == 2 ? 128
                                               : 96) &&
         (tiling.splits == 1 || can_split) && (tiling.pair == 1 || size.can_pair) &&
         (!size.is_right_transposed || tiling.columns / tiling.pair % 64 == 0);
}

Tiling choose_tiling(const GemmSize &size, const std::function<int(const Tiling &)> &misses) {
  std::vector<Tiling> tilings = candidates(size);
  std::erase_if(tilings, [&](const Tiling &tiling) { return !is_legal(tiling, size); });
  return std::ranges::min(tilings, {}, [&](const Tiling &each) {
    double time = 0;
    for (const int64_t rows : {size.rows, size.other_rows}) {
      GemmSize one = size;
      one.rows = rows;
      time += estimate(each, one) / static_cast<double>(rows);
    }
    return std::pair(misses ? misses(each) : 0, time);
  });
}

}  // namespace frit::cuda
