#pragma once

#include "ir/graph.h"

namespace frit {

// Replaces spelled-out GELU, in its erf and tanh forms, however its factors are ordered or
// distributed. Constants must be right to within the rounding of their type.
Graph recognise_gelu(const Graph &graph);

}  // namespace frit
