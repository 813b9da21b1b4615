#pragma once

#include <map>
#include <vector>

#include "planner/fusion/fusion.h"
#include "planner/kernel.h"
#include "planner/plan.h"

namespace frit {

// A new value that could not be written in place, as the old one was still needed. A state's is in
// the arena, and a variable's in its spare.
struct LateUpdate {
  Buffer from;
  Buffer to;
};

struct Placement {
  std::map<Value, Buffer> buffers;  // for every stored value
  std::vector<bool> in_place;       // for each group
  std::vector<LateUpdate> late_updates;
  Dim arena_bytes;
};

// Gives a buffer to each output of each group. `homes` has those that are fixed already: where the
// sources are, and where the results must end up. The rest share one arena by lifetime, and a
// kernel writes over an input that dies with it where that is safe. With `has_branches`, a small
// value keeps its memory for as long as launches may run beside those that use it.
Placement place_values(const Graph &graph, const std::vector<FusedGroup> &groups,
                       const std::vector<Kernel> &kernels, const Storage &storage,
                       std::map<Value, Buffer> homes, const std::map<size_t, size_t> &spares,
                       bool has_branches);

}  // namespace frit
