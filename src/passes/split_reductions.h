#pragma once

#include "ir/graph.h"

namespace frit {

// Does in two stages a very long reduction with few results, and a sum down long columns. The first
// has results enough to keep a device busy, and short sums lose less to rounding.
Graph split_reductions(const Graph &graph);

}  // namespace frit
