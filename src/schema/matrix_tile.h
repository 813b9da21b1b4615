#pragma once

#include <cstdint>

// The main loop of a CPU's GEMM in bf16, for the matrix instructions that Halide lacks. The runtime
// has it, and kernels call it for each tile.

namespace frit::runtime {

constexpr int matrix_tile_rows = 32;
constexpr int matrix_tile_columns = 32;

}  // namespace frit::runtime

// A word is two neighbours along the depth, and a step is one word. Adds left[row][step] times
// right[step][column] to sums[row][column], for all of a tile's columns. Strides are in words.
extern "C" int frit_multiply_tile(float *sums, const uint32_t *left, int left_stride,
                                  const uint32_t *right, int right_stride, int rows, int steps);
