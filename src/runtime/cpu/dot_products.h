#pragma once

#include <cstring>

#include "runtime/cpu/matrix_tile.h"

namespace frit::runtime::cpu {

// The loop around an instruction that adds the four products of each lane's bytes to its sum. It is
// inlined into a function that has that instruction's target.
//
// `Dot` has the type `Sums`, `rows` and `vectors` of which fill the registers, and `add(sums, left,
// right)`, whose `left` is one word in each lane.
template <typename Dot, int rows = Dot::rows>
[[gnu::always_inline]] inline void add_dot_products(const ByteTile &tile, ptrdiff_t column,
                                                    ptrdiff_t row = 0) {
  using Sums = typename Dot::Sums;
  constexpr ptrdiff_t lanes = sizeof(Sums) / sizeof(int32_t);
  for (; row + rows <= tile.rows; row += rows) {
    Sums sums[rows][Dot::vectors] = {};
    const uint32_t *words = tile.right + column;
    // The first rows bring the weights from memory, and the rest have time to ask for the next.
    const uint32_t *later = words + (row == 0 ? 64 : tile.steps) * tile.right_stride;
    for (int step = 0; step < tile.steps;
         ++step, words += tile.right_stride, later += tile.right_stride) {
      Sums right[Dot::vectors];
#pragma GCC unroll 8
      for (ptrdiff_t vector = 0; vector < Dot::vectors; ++vector) {
        std::memcpy(&right[vector], words + vector * lanes, sizeof(Sums));
        if (vector * lanes % 16 == 0) {
          __builtin_prefetch(later + vector * lanes, 0, 2);
        }
      }
#pragma GCC unroll 16
      for (int down = 0; down < rows; ++down) {
        const Sums left =
            Sums{} + static_cast<int32_t>(tile.left[(row + down) * tile.left_stride + step]);
#pragma GCC unroll 8
        for (int vector = 0; vector < Dot::vectors; ++vector) {
          Dot::add(sums[down][vector], left, right[vector]);
        }
      }
    }
#pragma GCC unroll 16
    for (int down = 0; down < rows; ++down) {
#pragma GCC unroll 8
      for (ptrdiff_t vector = 0; vector < Dot::vectors; ++vector) {
        int32_t *place = tile.sums + (row + down) * matrix_tile_columns + column + vector * lanes;
        Sums total;
        std::memcpy(&total, place, sizeof total);
        total += sums[down][vector];
        std::memcpy(place, &total, sizeof total);
      }
    }
  }
  if constexpr (rows > 1) {
    add_dot_products<Dot, rows / 2>(tile, column, row);
  }
}

}  // namespace frit::runtime::cpu
