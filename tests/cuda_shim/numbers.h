#pragma once

#include <immintrin.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

// The types of tensor cores. Each has `count` numbers in a register, the first in its low bits.

namespace shim {

struct Bf16 {
  static constexpr int count = 2;

  static float widen(uint32_t bits) { return std::bit_cast<float>(bits << 16); }

  static uint16_t narrow(float value) {
    const auto bits = std::bit_cast<uint32_t>(value);
    return std::isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
};

struct F16 {
  static constexpr int count = 2;

  static float widen(uint32_t bits) { return _cvtsh_ss(static_cast<uint16_t>(bits)); }

  static uint16_t narrow(float value) {
    return std::isnan(value) ? 0x7fff : _cvtss_sh(value, _MM_FROUND_TO_NEAREST_INT);
  }
};

struct E4m3 {
  static constexpr int count = 4;

  static float widen(uint32_t bits) {
    const int size = static_cast<int>(bits & 0x7f);
    const int exponent = std::max(size >> 3, 1);
    const float value =
        size == 0x7f ? NAN
                     : std::ldexp(static_cast<float>(size - 8 * (exponent - 1)), exponent - 10);
    return (bits & 0x80) != 0 ? -value : value;
  }

  // It saturates, and a tie goes to the even code.
  static uint8_t narrow(float value) {
    uint8_t code = std::isnan(value) ? 0x7f : 0;
    for (; code < 0x7e; ++code) {
      const float middle = (widen(code) + widen(code + 1)) / 2;
      if (std::abs(value) < middle || (std::abs(value) == middle && code % 2 == 0)) {
        break;
      }
    }
    return code | (std::signbit(value) ? 0x80 : 0);
  }
};

// The left operand's are unsigned, and the right one's signed.
struct Bytes {
  static constexpr int count = 4;

  static float widen(uint32_t bits) { return static_cast<uint8_t>(bits); }
};

struct Tf32 {
  static constexpr int count = 1;
  static constexpr uint32_t kept = 0xffffe000;

  static float widen(uint32_t bits) { return std::bit_cast<float>(bits & kept); }

  // To nearest, and a tie either to even or away from zero.
  static uint32_t round(uint32_t bits, bool is_to_even) {
    const uint32_t half = 0xfff + (is_to_even ? bits >> 13 & 1 : 1);
    return (std::isnan(std::bit_cast<float>(bits)) ? 0x7fffffff : bits + half) & kept;
  }
};

}  // namespace shim
