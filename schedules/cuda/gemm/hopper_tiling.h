#pragma once

#include <array>
#include <cstdint>
#include <functional>

namespace frit::cuda {

// A product at one size, as the choice of its tiles sees it.
struct GemmSize {
  int64_t rows = 0;
  int64_t other_rows = 0;  // a count that is as likely, or the same
  int64_t columns = 0;
  int64_t steps = 0;  // of 128 bytes along the depth
  int64_t batches = 0;
  int passes = 1;                // of the instruction
  bool straddles_lines = false;  // of the cache, as the left operand's rows may
  bool has_fixed_rows = false;
  bool can_split = false;
  bool is_right_transposed = false;
  bool can_pair = true;
};

// A lone block that streams so far needs all the loads in flight that it can have.
constexpr int streamed_steps = 40;

constexpr std::array tile_widths = {32, 64, 96, 128, 160, 192, 224, 256};

// How hopper_gemm.cuh shares out a product.
struct Tiling {
  int rows = 64;
  int columns = 64;
  int consumers = 1;  // warpgroups
  int teams = 1;      // how many tiles those work on at once
  int splits = 1;
  int pair = 1;

  bool operator==(const Tiling &) const = default;
};

bool is_legal(const Tiling &tiling, const GemmSize &size);

// The legal tiling that a model of the card finds quickest, of those that miss the fewest of a
// record's settings.
Tiling choose_tiling(const GemmSize &size,
                     const std::function<int(const Tiling &)> &misses = nullptr);

}  // namespace frit::cuda
