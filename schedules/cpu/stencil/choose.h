#pragma once

namespace frit::cpu {

struct StencilTiling {
  int lanes;  // of channels, or of filters
  // If not 0, this many pixels of a line by a vector of filters are summed in registers, and a task
  // takes `filter_block` filters of some lines.
  int pixels = 0;
  int filter_block = 0;
  bool unrolls_taps = false;
};

}  // namespace frit::cpu
