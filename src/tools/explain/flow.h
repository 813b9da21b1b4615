#pragma once

#include <set>
#include <vector>

#include "harness/description.h"
#include "harness/work.h"

namespace frit::tools {

// How data moves through one call of an entry, at given sizes.
struct Flow {
  struct Step {
    Work work;
    std::set<size_t> sources;  // the launches whose results it reads
  };

  // A value's place in the arena, from the launch that writes it to the last that reads it.
  struct Stay {
    int64_t offset = 0;
    int64_t bytes = 0;
    size_t first = 0;
    size_t last = 0;
  };

  SymbolValues dims;
  std::vector<Step> steps;  // one for each launch
  std::vector<Stay> stays;
  int64_t arena_bytes = 0;
};

// A dimension that `dims` lacks has its usual size.
Flow flow_of(const Description &artifact, const Description::Entry &entry,
             const SymbolValues &dims);

// `length` launches from `first` on, whose kernels come `times` times in a row.
struct Run {
  size_t first = 0;
  size_t length = 1;
  size_t times = 1;
};

// Covers the launches with runs, so that repeated layers fold into one.
std::vector<Run> fold_repeats(const std::vector<Description::Kernel> &launches);

}  // namespace frit::tools
