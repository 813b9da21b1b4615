#pragma once

#include <cstddef>
#include <map>

#include "ir/graph.h"

namespace frit {

// For each output whose shape the data decide, by position: one that it never exceeds, in terms of
// the inputs' dimensions.
std::map<size_t, Shape> largest_shapes(const Graph &graph);

}  // namespace frit
