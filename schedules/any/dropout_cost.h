#pragma once

#include "kernel/family.h"

namespace frit {

// Dropout's factors take longer to make than to read. But there is one for each score, and
// attention is to need no such memory. So this is prohibitive for a gradient that reads them.
double dropout_cost(const Graph &graph, const FusedGroup &group, const Machine &machine);

}  // namespace frit
