// Intel's AMX. Registers 0 to 3 hold the tile's sums, 4 and 5 its upper and lower rows of the left
// operand, and 6 and 7 the two halves of the right one.

#ifdef __x86_64__

#include <algorithm>
#include <array>

#include "runtime/cpu/matrix_tile.h"
#include "runtime/support/processor.h"

namespace frit::runtime::cpu {
namespace {

constexpr int side = 16;  // of a register: its rows, and the words in each
constexpr int word_bytes = 4;

// The shape of each register, as LDTILECFG reads it.
struct alignas(64) Shapes {
  uint8_t palette = 1;
  std::array<uint8_t, 15> reserved = {};
  std::array<uint16_t, 16> row_bytes = {};
  std::array<uint8_t, 16> rows = {};

  bool operator==(const Shapes &) const = default;
};

void set_shapes(int rows, int steps) {
  const int upper = std::min(rows, side);
  const int lower = rows - upper;
  Shapes wanted;
  int number = 0;
  for (const int height : {upper, upper, lower, lower, upper, lower, steps, steps}) {
    const bool is_left = number == 4 || number == 5;
    wanted.rows.at(number) = height;
    wanted.row_bytes.at(number++) = height == 0 ? 0 : word_bytes * (is_left ? steps : side);
  }
  // Loading them is slow, but another library may have used this thread since the last call.
  Shapes current;
  asm volatile("sttilecfg %0" : "=m"(current));
  if (current != wanted) {
    asm volatile("ldtilecfg %0" : : "m"(wanted));
  }
}

// GCC's own intrinsics do not say which memory they read and write.
template <int number>
void load(const void *data, ptrdiff_t stride) {
  asm volatile("tileloadd (%0,%1), %%tmm%c2"
               :
               : "r"(data), "r"(stride * word_bytes), "i"(number)
               : "memory");
}

template <int number>
void store(void *sums) {
  asm volatile("tilestored %%tmm%c2, (%0,%1)"
               :
               : "r"(sums), "r"(ptrdiff_t{matrix_tile_columns} * word_bytes), "i"(number)
               : "memory");
}

template <int sums, int left, int right>
void multiply(const MatrixTile & /*tile*/) {
  asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(sums), "i"(left), "i"(right));
}

template <int sums, int left, int right>
void multiply(const ByteTile & /*tile*/) {
  asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(sums), "i"(left), "i"(right));
}

// The steps from `first` to `end`, `length` at a time.
template <typename Sum>
void add_steps(const Tile<Sum> &tile, int first, int end, int length) {
  const bool has_lower = tile.rows > side;
  Sum *lower = tile.sums + ptrdiff_t{side} * matrix_tile_columns;
  set_shapes(tile.rows, length);
  load<0>(tile.sums, matrix_tile_columns);
  load<1>(tile.sums + side, matrix_tile_columns);
  if (has_lower) {
    load<2>(lower, matrix_tile_columns);
    load<3>(lower + side, matrix_tile_columns);
  }
  for (int step = first; step < end; step += length) {
    const uint32_t *right = tile.right + step * tile.right_stride;
    load<4>(tile.left + step, tile.left_stride);
    load<6>(right, tile.right_stride);
    multiply<0, 4, 6>(tile);
    load<7>(right + side, tile.right_stride);
    multiply<1, 4, 7>(tile);
    if (has_lower) {
      load<5>(tile.left + side * tile.left_stride + step, tile.left_stride);
      multiply<2, 5, 6>(tile);
      multiply<3, 5, 7>(tile);
    }
  }
  store<0>(tile.sums);
  store<1>(tile.sums + side);
  if (has_lower) {
    store<2>(lower);
    store<3>(lower + side);
  }
}

template <typename Sum>
bool add_all_steps(const Tile<Sum> &tile) {
  if (tile.rows < 2 || !is_amx_granted()) {
    return false;
  }
  const int whole = tile.steps / side * side;
  if (whole > 0) {
    add_steps(tile, 0, whole, side);
  }
  if (whole < tile.steps) {
    add_steps(tile, whole, tile.steps, tile.steps - whole);
  }
  return true;
}

}  // namespace

bool multiply_by_amx(const MatrixTile &tile) {
  return add_all_steps(tile);
}

bool multiply_by_amx(const ByteTile &tile) {
  return add_all_steps(tile);
}

}  // namespace frit::runtime::cpu

#endif
