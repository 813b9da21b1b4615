#pragma once

#include <array>

namespace frit::cuda {

// One scheme for (outer, reduced, inner). `lanes` threads share each row, and a block has a tile of
// the rows of the two innermost loops.
struct RowTiling {
  // If so, neighbouring threads take neighbouring vectors of rows. Else they take neighbouring runs
  // of one row.
  bool is_across = false;
  int lanes = 1;
  int run = 1;
  int vector = 1;
  std::array<int, 2> tile = {1, 1};  // in threads
  bool has_tile = true;              // unless the loops are a user's
  // Whether a thread's loop over its part of a row is unrolled, so that the part can be in
  // registers.
  bool is_unrolled = false;
  bool keeps_loads = false;  // in registers, for each of several reductions to read
  int registers = 0;         // that a thread may have, or 0 for the compiler to say
};

// How many elements a thread keeps in its registers, at most.
constexpr int most_kept = 64;
constexpr int most_row_threads = 512;

}  // namespace frit::cuda
