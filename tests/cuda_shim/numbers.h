#pragma once

#include <immintrin.h>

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
