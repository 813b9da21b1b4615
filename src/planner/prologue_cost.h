#pragma once

#include "planner/group.h"

namespace frit {

// The microseconds that a group loses by how its anchor is fed: through a prologue where the copy
// engine could have served, or from memory that is as large as attention's scores.
double prologue_cost(const Graph &graph, const FusedGroup &group, const Device &device);

}  // namespace frit
