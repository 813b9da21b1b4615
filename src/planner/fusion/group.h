#pragma once

#include <vector>

#include "kernel/fused_group.h"
#include "kernel/machine.h"

namespace frit {

// Beyond this size, Halide's compile time grows faster than fusion repays.
constexpr int largest_group = 160;

// Finds the group that computes `outputs`, given which values are `stored`. It gives up as soon as
// the size passes `limit`.
FusedGroup trace_group(const Graph &graph, const std::vector<bool> &stored,
                       std::vector<Value> outputs, const Machine &machine, int limit);

// The estimated time of a launch, in microseconds, leaving out the anchor's own arithmetic but not
// what that loses to a prologue.
double cost_of(const Graph &graph, const FusedGroup &group, const Machine &machine);

}  // namespace frit
