#include "runtime/cpu/matrix_tile.h"

#include <cstring>

#ifdef __x86_64__
#define FRIT_WIDE_VECTORS [[gnu::target("avx512f")]]
#else
#define FRIT_WIDE_VECTORS
#endif

namespace frit::runtime::cpu {
namespace {

// So many rows' sums fill half the vector registers.
#ifdef __x86_64__
constexpr int vector_lanes = 16;
constexpr int most_rows = 8;
#else
constexpr int vector_lanes = 4;
constexpr int most_rows = 2;
#endif
constexpr int row_vectors = matrix_tile_columns / vector_lanes;

using Floats [[gnu::vector_size(4 * vector_lanes)]] = float;
using Words [[gnu::vector_size(4 * vector_lanes)]] = uint32_t;

// For a few rows, and for a processor or a system that has no matrix instructions to give. A
// product of two bf16 is exact in a float.
template <int rows>
FRIT_WIDE_VECTORS void multiply_widened(const MatrixTile &tile, ptrdiff_t first) {
  constexpr uint32_t high_half = 0xFFFF0000;
  for (; first + rows <= tile.rows; first += rows) {
    Floats sums[rows][row_vectors];
    std::memcpy(&sums, tile.sums + first * matrix_tile_columns, sizeof sums);
    for (int step = 0; step < tile.steps; ++step) {
#pragma GCC unroll 8
      for (ptrdiff_t vector = 0; vector < row_vectors; ++vector) {
        Words right;
        std::memcpy(&right, tile.right + step * tile.right_stride + vector * vector_lanes,
                    sizeof right);
#pragma GCC unroll 8
        for (int row = 0; row < rows; ++row) {
          const Words left = Words{} + tile.left[(first + row) * tile.left_stride + step];
          sums[row][vector] +=
              reinterpret_cast<Floats>(left << 16) * reinterpret_cast<Floats>(right << 16);
          sums[row][vector] += reinterpret_cast<Floats>(left & high_half) *
                               reinterpret_cast<Floats>(right & high_half);
        }
      }
    }
    std::memcpy(tile.sums + first * matrix_tile_columns, &sums, sizeof sums);
  }
  if constexpr (rows > 1) {
    multiply_widened<rows / 2>(tile, first);
  }
}

}  // namespace
}  // namespace frit::runtime::cpu

// NOLINTNEXTLINE(readability-non-const-parameter)
int frit_multiply_tile(float *sums, const uint32_t *left, int left_stride, const uint32_t *right,
                       int right_stride, int rows, int steps) {
  using namespace frit::runtime::cpu;
  const MatrixTile tile{sums, left, left_stride, right, right_stride, rows, steps};
#ifdef __x86_64__
  const bool is_done = multiply_by_amx(tile);
#else
  const bool is_done = multiply_by_bfmmla(tile);
#endif
  if (!is_done) {
    multiply_widened<most_rows>(tile, 0);
  }
  return 0;
}
