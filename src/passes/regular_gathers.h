#pragma once

#include "ir/graph.h"

namespace frit {

// Makes a view of each gather whose indices are an iota, or constants that rise at a steady rate
// but for being held at the ends. Those of a resize do, and a view needs neither a table nor a
// check.
Graph view_regular_gathers(const Graph &graph);

}  // namespace frit
