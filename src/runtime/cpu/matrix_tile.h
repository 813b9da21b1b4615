#pragma once

#include <cstddef>
#include <cstdint>

#include "schema/matrix_tile.h"

namespace frit::runtime::cpu {

// The arguments of `frit_multiply_tile` and of `frit_multiply_bytes`.
template <typename Sum>
struct Tile {
  Sum *sums;
  const uint32_t *left;
  ptrdiff_t left_stride;
  const uint32_t *right;
  ptrdiff_t right_stride;
  int rows;
  int steps;
};
using MatrixTile = Tile<float>;
using ByteTile = Tile<int32_t>;

// Each returns false, having done nothing, if its instructions are not to be had or would not pay.
bool multiply_by_amx(const MatrixTile &tile);
bool multiply_by_amx(const ByteTile &tile);
bool multiply_by_bfmmla(const MatrixTile &tile);

}  // namespace frit::runtime::cpu
