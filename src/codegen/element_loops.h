#pragma once

#include "ir/graph.h"
#include "ir/index_map.h"

namespace frit {

// The loops of a kernel with no anchor: as few and as long as its reads and stores allow, split
// where that saves them a division.
Loops element_loops(const Graph &kernel);

}  // namespace frit
