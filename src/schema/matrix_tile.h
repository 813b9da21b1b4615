#pragma once

#include <cstdint>

// The main loop of a CPU's GEMM in bf16 or in bytes, for the matrix instructions that Halide lacks.
// The runtime has it, and kernels call it for each tile.

namespace frit::runtime {

constexpr int matrix_tile_rows = 32;
constexpr int matrix_tile_columns = 32;

}  // namespace frit::runtime

// A step is one word, of neighbours along the depth. Adds left[row][step] times
// right[step][column] to sums[row][column], for all of a tile's columns. Strides are in words.
extern "C" int frit_multiply_tile(float *sums, const uint32_t *left, int left_stride,
                                  const uint32_t *right, int right_stride, int rows, int steps);
// The left operand's bytes are unsigned, and the right one's signed. The sums are exact.
extern "C" int frit_multiply_bytes(int32_t *sums, const uint32_t *left, int left_stride,
                                   const uint32_t *right, int right_stride, int rows, int steps);
