#pragma once

#include "ir/graph.h"

namespace frit {

// Bounds on every element of an array of integers, as far as the ops before it show them.
Range value_bounds(const Graph &graph, Value value);

}  // namespace frit
