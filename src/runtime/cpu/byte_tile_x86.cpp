// Products of bytes on x86, by the best that the processor has: AMX, VNNI, or pairs.

#ifdef __x86_64__

#include <cpuid.h>

#include "runtime/cpu/dot_products.h"

namespace frit::runtime::cpu {
namespace {

struct Narrow {
  using Sums [[gnu::vector_size(32)]] = int32_t;
  using Signed [[gnu::vector_size(32)]] = int16_t;
  using Unsigned [[gnu::vector_size(32)]] = uint16_t;
  static constexpr int rows = 4;
  static constexpr int vectors = 2;
  static constexpr int columns = 16;
};

struct Wide {
  using Sums [[gnu::vector_size(64)]] = int32_t;
  using Signed [[gnu::vector_size(64)]] = int16_t;
  using Unsigned [[gnu::vector_size(64)]] = uint16_t;
  static constexpr int rows = 8;
  static constexpr int vectors = 2;
  static constexpr int columns = 32;
};

// GCC's intrinsics cannot be inlined through a template that has no target, and assembly can.
#define FRIT_BINARY(name, result, first, second) \
  asm(name " %2, %1, %0" : "=v"(result) : "v"(first), "v"(second))

struct NarrowVnni : Narrow {
  static constexpr int rows = 6;

  [[gnu::always_inline]] static void add(Sums &sums, const Sums &left, const Sums &right) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(left), "x"(right));
  }
};

struct WideVnni : Wide {
  [[gnu::always_inline]] static void add(Sums &sums, const Sums &left, const Sums &right) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(left), "v"(right));
  }
};

// Adds neighbouring products in 16 bits, which saturates unless the weights `are_small`.
template <typename Registers>
struct Pairs : Registers {
  template <typename Sums>
  [[gnu::always_inline]] static void add(Sums &sums, const Sums &left, const Sums &right) {
    Sums products;
    FRIT_BINARY("vpmaddubsw", products, left, right);
    FRIT_BINARY("vpmaddwd", products, products, Sums{} + 0x10001);
    FRIT_BINARY("vpaddd", sums, sums, products);
  }
};

// The even bytes and the odd ones apart, widened to 16 bits.
template <typename Registers>
struct Widened : Registers {
  template <typename Sums>
  [[gnu::always_inline]] static void add(Sums &sums, const Sums &left, const Sums &right) {
    const auto weights = reinterpret_cast<typename Registers::Signed>(right);
    const auto values = reinterpret_cast<typename Registers::Unsigned>(left);
    Sums even;
    Sums odd;
    FRIT_BINARY("vpmaddwd", even, values & 0xff, weights << 8 >> 8);
    FRIT_BINARY("vpmaddwd", odd, values >> 8, weights >> 8);
    FRIT_BINARY("vpaddd", sums, sums, even + odd);
  }
};

// Whether no two neighbours add up to more than 128, so that 255 times that fits 16 bits.
template <typename Dot>
[[gnu::always_inline]] inline bool are_small(const ByteTile &tile, ptrdiff_t column) {
  using Words = typename Dot::Signed;
  Words largest = {};
  for (ptrdiff_t step = 0; step < tile.steps; ++step) {
    const uint32_t *words = tile.right + step * tile.right_stride + column;
    __builtin_prefetch(words + 64 * tile.right_stride);
    for (ptrdiff_t vector = 0; vector < Dot::vectors; ++vector) {
      Words pairs;
      std::memcpy(&pairs, words + vector * Dot::columns / Dot::vectors, sizeof pairs);
      FRIT_BINARY("vpmaddubsw", pairs, Words{} + 0x101, pairs);
      pairs = pairs < 0 ? -pairs : pairs;
      largest = largest < pairs ? pairs : largest;
    }
  }
  bool fits = true;
  for (size_t lane = 0; lane < sizeof(Words) / sizeof(int16_t); ++lane) {
    fits &= largest[lane] <= 128;
  }
  return fits;
}

template <typename Registers>
[[gnu::always_inline]] inline void multiply_pairs(const ByteTile &tile) {
  for (ptrdiff_t column = 0; column < matrix_tile_columns; column += Registers::columns) {
    if (tile.rows > 2 && are_small<Registers>(tile, column)) {
      add_dot_products<Pairs<Registers>>(tile, column);
    } else {
      add_dot_products<Widened<Registers>>(tile, column);
    }
  }
}

[[gnu::target("avx512f,avx512bw,avx512vnni")]] void by_wide_vnni(const ByteTile &tile) {
  add_dot_products<WideVnni>(tile, 0);
}

[[gnu::target("avx2")]] void by_narrow_vnni(const ByteTile &tile) {
  add_dot_products<NarrowVnni>(tile, 0);
  add_dot_products<NarrowVnni>(tile, NarrowVnni::columns);
}

[[gnu::target("avx512f,avx512bw")]] void by_wide_pairs(const ByteTile &tile) {
  multiply_pairs<Wide>(tile);
}

[[gnu::target("avx2")]] void by_narrow_pairs(const ByteTile &tile) {
  multiply_pairs<Narrow>(tile);
}

// Clang 14's builtin does not know it.
bool has_narrow_vnni() {
  unsigned features = 0;
  unsigned unused = 0;
  return __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) != 0 &&
         (features & bit_AVXVNNI) != 0;
}

auto best_vectors() {
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512bw")) {
    return __builtin_cpu_supports("avx512vnni") ? by_wide_vnni : by_wide_pairs;
  }
  return has_narrow_vnni() ? by_narrow_vnni : by_narrow_pairs;
}

}  // namespace
}  // namespace frit::runtime::cpu

// NOLINTNEXTLINE(readability-non-const-parameter)
int frit_multiply_bytes(int32_t *sums, const uint32_t *left, int left_stride, const uint32_t *right,
                        int right_stride, int rows, int steps) {
  using namespace frit::runtime::cpu;
  static const auto by_vectors = best_vectors();
  const ByteTile tile{sums, left, left_stride, right, right_stride, rows, steps};
  if (!multiply_by_amx(tile)) {
    by_vectors(tile);
  }
  return 0;
}

#endif
