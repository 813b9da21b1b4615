#pragma once

#include <algorithm>
#include <bit>

#include "ir/dim.h"

namespace frit::cuda {

constexpr int warp_threads = 32;
constexpr int multiprocessor_registers = 64 * 1024;
constexpr int vector_bytes = 16;

constexpr int64_t parts_of(int64_t whole, int64_t part) {
  return (whole + part - 1) / part;
}

inline int power_of_two_from(int count) {
  return static_cast<int>(std::bit_ceil<unsigned>(count));
}

// The greatest power of two, up to `limit`, that always divides `extent`.
inline int vector_length(const Dim &extent, int limit) {
  int length = limit;
  while (length > 1 && !always_divides(length, extent)) {
    length /= 2;
  }
  return length;
}

// The length, up to `limit`, that cuts `extent` into the fewest and most even tiles.
inline int even_tile(const Dim &extent, int64_t limit) {
  const int64_t most = std::max<int64_t>(extent.range().max, 1);
  if (!extent.constant()) {
    return static_cast<int>(std::min(most, limit));
  }
  const int64_t tiles = (most + limit - 1) / limit;
  return static_cast<int>((most + tiles - 1) / tiles);
}

}  // namespace frit::cuda
