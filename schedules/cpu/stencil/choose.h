#pragma once

#include "ir/graph.h"
#include "target/target.h"

namespace frit::cpu {

struct StencilTiling {
  int lanes;  // of channels, of filters, or of pixels
  // If not 0, this many pixels of a line by a vector of filters are summed in registers, and a task
  // takes `filter_block` filters of some lines.
  int pixels = 0;
  int filter_block = 0;
  bool unrolls_taps = false;
  // If not 0, the image is planar. Vectors then run along its lines, and so many lines are summed
  // together, from a padded band of `band` lines of the result.
  int lines = 0;
  int band = 0;
  int filters = 1;          // that are summed together, for each of those lines
  int group_width = 1;      // the filters that share a band
  bool by_columns = false;  // as the generator of pools has it
};

// Whether a pool's or a convolution's vectors should run along the lines of each channel.
bool runs_by_planes(const Graph &graph, const Node &node, const Target &target);

}  // namespace frit::cpu
