#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "ir/dim.h"
#include "schedules/cuda/mma/instructions.h"

namespace frit {

// How TMA sees one of a kernel's inputs. Axes are innermost first, and the runtime hands this to
// the driver.
struct TensorMap {
  std::string name;
  size_t input = 0;
  std::string_view type;  // as a matrix instruction `loads`
  Dim offset;             // this and the strides are in bytes
  Shape extents;
  Shape strides;             // of all axes but the first
  std::vector<int64_t> box;  // what one copy brings: with a window, channels and pixels
  // For a convolution's image, along each position axis: how far before the first element and after
  // the last one a window may start, and the step between windows.
  std::vector<int64_t> lower;
  std::vector<int64_t> upper;
  std::vector<int64_t> steps;
};

// How a CUDA kernel is launched, and for which calls.
struct Grid {
  Dim blocks;
  std::array<int, 3> threads = {1, 1, 1};
  int64_t shared_bytes = 0;
  int cluster = 1;
  // If not 0, blocks loop over the work, and no more are launched than this many a multiprocessor.
  int resident = 0;
  // If not 0, about how many a thread may have.
  int registers = 0;
  std::vector<TensorMap> maps;

  // It suits a call if this is not negative, and these arguments start on 16-byte boundaries.
  Dim slack;
  std::vector<size_t> aligned;

  bool suits_every_call() const { return aligned.empty() && always_at_most(0, slack); }
};

// A hand-written tensor-core main loop, and what to print for it as its `Problem`.
struct TensorCoreTemplate {
  std::string name;
  std::vector<const char *> sources;
  cuda::MatrixInstruction instruction;
  Grid grid;

  std::map<std::string, int64_t> constants;
  std::map<std::string, Dim> extents;
  // Functions of the batch, each a Dim over the axes of an operand.
  std::map<std::string, Dim> origins;
  // The same, for pointers into an input.
  std::map<std::string, std::pair<size_t, Dim>> pointers;
  // The roles of the operands that threads copy, with their prologues, and how many elements a
  // time.
  std::map<std::string, int> copied;
  // The same, for what they compute as floats.
  std::map<std::string, int> fetched;
  // Those for which it gets `ROLE_row(row, batch)`, where that starts in this input.
  std::map<std::string, size_t> looked_up;
  int result_lanes = 1;
  std::vector<int> wgmma_widths;
};

}  // namespace frit
