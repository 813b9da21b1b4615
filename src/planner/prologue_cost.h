#pragma once

#include "planner/group.h"

namespace frit {

// The microseconds that a group loses if a prologue keeps the copy engine from feeding its anchor.
double prologue_cost(const Graph &graph, const FusedGroup &group, const Device &device);

}  // namespace frit
