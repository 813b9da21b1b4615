#pragma once

#include <span>
#include <vector>

#include "harness/description.h"

namespace frit::tools {

// When each of an entry's kernels and collectives would start, in microseconds, if the kernels took
// so long, and a link carried one collective at a time in its predicted time.
struct Timeline {
  Timeline(const Description::Entry &entry, std::span<const double> times);

  std::vector<double> kernels;
  std::vector<double> collectives;
  double end = 0;
};

}  // namespace frit::tools
