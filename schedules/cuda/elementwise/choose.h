#pragma once

#include <array>

namespace frit::cuda {

// The innermost loop is the one along which the first result is written.
struct ElementTiling {
  int threads = 128;
  int vector = 1;
  // A thread takes so many vectors, far apart.
  int steps = 1;
  int rows = 1;  // or else so many of the second loop's, which read the same elements
  // If not 0, a block makes a tile of the two innermost loops. What is read along the second goes
  // through shared memory, in vectors of `read_vector`.
  std::array<int, 2> tile = {0, 0};
  int read_vector = 1;
};

}  // namespace frit::cuda
