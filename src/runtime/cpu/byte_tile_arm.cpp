// Products of bytes on Arm, by SDOT where the processor has it.

#ifdef __aarch64__

#include <arm_neon.h>
#include <sys/auxv.h>

#include "runtime/cpu/dot_products.h"

namespace frit::runtime::cpu {
namespace {

struct Registers {
  using Sums = int32x4_t;
  static constexpr int rows = 4;
  static constexpr int vectors = 4;
  static constexpr int columns = 16;
};

// The instruction takes signed bytes, so this gives the products of the left operand less 128.
struct SignedDot : Registers {
  [[gnu::always_inline]] static void add(Sums &sums, const Sums &left, const Sums &right) {
    asm("sdot %0.4s, %1.16b, %2.16b"
        : "+w"(sums)
        : "w"(left ^ static_cast<int32_t>(0x80808080)), "w"(right));
  }
};

struct Widened : Registers {
  [[gnu::always_inline]] static void add(Sums &sums, const Sums &left, const Sums &right) {
    const int16x8_t values =
        vreinterpretq_s16_u16(vmovl_u8(vget_low_u8(vreinterpretq_u8_s32(left))));
    const int8x16_t weights = vreinterpretq_s8_s32(right);
    sums += vpaddq_s32(vpaddlq_s16(values * vmovl_s8(vget_low_s8(weights))),
                       vpaddlq_s16(values * vmovl_high_s8(weights)));
  }
};

[[gnu::target("arch=armv8.2-a+dotprod")]] void by_signed_dot(const ByteTile &tile) {
  for (ptrdiff_t column = 0; column < matrix_tile_columns; column += SignedDot::columns) {
    add_dot_products<SignedDot>(tile, column);
  }
  // With a left operand of zeros, that takes 128 times the weights away.
  constexpr int vectors = matrix_tile_columns / 4;
  int32x4_t missing[vectors] = {};
  for (ptrdiff_t step = 0; step < tile.steps; ++step) {
    for (ptrdiff_t vector = 0; vector < vectors; ++vector) {
      SignedDot::add(
          missing[vector], int32x4_t{},
          vreinterpretq_s32_u32(vld1q_u32(tile.right + step * tile.right_stride + 4 * vector)));
    }
  }
  for (ptrdiff_t place = 0; place < tile.rows * vectors; ++place) {
    vst1q_s32(tile.sums + 4 * place, vld1q_s32(tile.sums + 4 * place) - missing[place % vectors]);
  }
}

}  // namespace
}  // namespace frit::runtime::cpu

int frit_multiply_bytes(int32_t *sums, const uint32_t *left, int left_stride, const uint32_t *right,
                        int right_stride, int rows, int steps) {
  using namespace frit::runtime::cpu;
  static const bool has_dot = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  const ByteTile tile{sums, left, left_stride, right, right_stride, rows, steps};
  if (has_dot) {
    by_signed_dot(tile);
    return 0;
  }
  for (ptrdiff_t column = 0; column < frit::runtime::matrix_tile_columns;
       column += Widened::columns) {
    add_dot_products<Widened>(tile, column);
  }
  return 0;
}

#endif
