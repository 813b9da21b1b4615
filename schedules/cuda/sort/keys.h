#pragma once

#include <string>

#include "ir/graph.h"

namespace frit::cuda {

// Integers of the elements' own width that are ordered as those are, with NaN last and -0 equal
// to 0.
Value keys_of(Graph &graph, Value elements, const std::string &layer);

}  // namespace frit::cuda
