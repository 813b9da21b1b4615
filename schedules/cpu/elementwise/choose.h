#pragma once

#include <array>

namespace frit::cpu {

// The innermost loop is the one along which the first result is written.
struct ElementTiling {
  int lanes = 1;
  // If so, that loop is short and unrolled. Vectors run along the next, and are interleaved.
  bool interleaves = false;
  // If not 0, what is read along the second loop is transposed in registers, in tiles of this size.
  std::array<int, 2> tile = {0, 0};
  bool is_streamed = false;  // a transpose of matrices that the caches do not hold
  int next_step = 0;         // in a loop, how many elements further the next step reads
};

}  // namespace frit::cpu
