#pragma once

namespace frit::cuda {

// A thread scans `run` elements in order. A block's `lanes` threads make up a segment; with 1, a
// thread does, and its neighbours have other lines.
struct ScanTiling {
  int lanes = 1;
  int run = 1;
  int neighbours = 0;  // the loop, from the innermost, along which those lines lie
  int rows = 1;        // that a block takes in turn
};

}  // namespace frit::cuda
