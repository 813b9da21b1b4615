#pragma once

#include "ir/graph.h"

namespace frit {

// Computes a map once along each axis that all its operands are broadcast over, and broadcasts the
// result. So a mask that was spread over the queries is stored as one row.
Graph shrink_maps(const Graph &graph);

}  // namespace frit
