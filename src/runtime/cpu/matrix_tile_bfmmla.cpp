// Arm's BFMMLA adds two rows by two columns, over two steps, to a square of four sums.

#ifdef __aarch64__

#include <arm_neon.h>
#include <sys/auxv.h>

#include <algorithm>

#include "runtime/cpu/matrix_tile.h"

namespace frit::runtime::cpu {
namespace {

constexpr int squares = 4;  // along each side of the block that is held in registers

using Sums = float32x4_t[squares][squares];

// With `count` of 1, the second step is zeros.
template <int count>
[[gnu::target("arch=armv8.2-a+bf16"), gnu::always_inline]] inline void add_steps(
    Sums &sums, const uint32_t *const (&rows)[2 * squares], int step, const uint32_t *right,
    ptrdiff_t stride) {
  uint32x4_t columns[squares];
#pragma GCC unroll 2
  for (int half = 0; half < 2; ++half) {
    const uint32x4_t first = vld1q_u32(right + 4 * half);
    const uint32x4_t second = count == 2 ? vld1q_u32(right + stride + 4 * half) : vdupq_n_u32(0);
    columns[2 * half] = vzip1q_u32(first, second);
    columns[2 * half + 1] = vzip2q_u32(first, second);
  }
  const auto words_of = [&](int row) {
    return count == 2 ? vld1_u32(rows[row] + step) : vcreate_u32(rows[row][step]);
  };
#pragma GCC unroll 4
  for (int down = 0; down < squares; ++down) {
    const uint32x4_t left = vcombine_u32(words_of(2 * down), words_of(2 * down + 1));
#pragma GCC unroll 4
    for (int across = 0; across < squares; ++across) {
      sums[down][across] = vbfmmlaq_f32(sums[down][across], vreinterpretq_bf16_u32(left),
                                        vreinterpretq_bf16_u32(columns[across]));
    }
  }
}

[[gnu::target("arch=armv8.2-a+bf16")]] void multiply_block(const MatrixTile &tile, int first_row,
                                                           int first_column) {
  // Rows past the last repeat it, and are not stored.
  const uint32_t *rows[2 * squares];
  for (int row = 0; row < 2 * squares; ++row) {
    rows[row] = tile.left + std::min(first_row + row, tile.rows - 1) * tile.left_stride;
  }
  Sums sums = {};
  const uint32_t *right = tile.right + first_column;
  int step = 0;
  for (; step + 2 <= tile.steps; step += 2, right += 2 * tile.right_stride) {
    add_steps<2>(sums, rows, step, right, tile.right_stride);
  }
  if (step < tile.steps) {
    add_steps<1>(sums, rows, step, right, tile.right_stride);
  }
#pragma GCC unroll 8
  for (int row = 0; row < 2 * squares; ++row) {
    if (first_row + row >= tile.rows) {
      return;
    }
#pragma GCC unroll 4
    for (int across = 0; across < squares; ++across) {
      const float32x4_t square = sums[row / 2][across];
      float *place =
          tile.sums + (first_row + row) * matrix_tile_columns + first_column + 2 * across;
      vst1_f32(place,
               vld1_f32(place) + (row % 2 == 0 ? vget_low_f32(square) : vget_high_f32(square)));
    }
  }
}

}  // namespace

bool multiply_by_bfmmla(const MatrixTile &tile) {
  static const bool has_bf16 = (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0;
  if (tile.rows <= 2 || !has_bf16) {
    return false;
  }
  for (int row = 0; row < tile.rows; row += 2 * squares) {
    for (int column = 0; column < matrix_tile_columns; column += 2 * squares) {
      multiply_block(tile, row, column);
    }
  }
  return true;
}

}  // namespace frit::runtime::cpu

#endif
