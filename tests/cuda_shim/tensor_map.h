#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "kernel.h"

namespace shim {

// The one swizzle that there is here moves 16-byte pieces within lines of this size.
constexpr unsigned line_bytes = 128;
constexpr unsigned piece_bytes = 16;

constexpr Word swizzled(Word address) {
  return address ^ (address / line_bytes % 8 * piece_bytes);
}

// What the stand-in driver puts in a CUtensorMap. Axes are innermost first.
struct TensorMap {
  static constexpr size_t most_axes = 5;
  using Place = std::array<int64_t, most_axes>;

  Word address = 0;
  std::array<Word, most_axes> strides = {};
  std::array<uint32_t, most_axes> extents = {};
  std::array<uint16_t, most_axes> box = {};  // for im2col, channels and pixels
  std::array<int16_t, most_axes> lower = {};
  std::array<int16_t, most_axes> upper = {};
  std::array<uint8_t, most_axes> steps = {};
  uint8_t rank = 0;
  bool is_im2col = false;
  bool rounds_to_tf32 = false;

  // A copy brings this many lines, one along the innermost axis from each place.
  unsigned lines() const;
  void advance(Place &place, const Place &first) const;
  // What lies outside the tensor is zeros.
  void read_line(const Place &place, std::span<std::byte, line_bytes> line) const;
};

}  // namespace shim
