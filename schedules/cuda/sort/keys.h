#pragma once

#include <string>

#include "ir/graph.h"

namespace frit::cuda {

// Integers that are ordered as the elements are, with NaN last and -0 equal to 0. They have the
// same width, but 16 bits for fp8.
Value keys_of(Graph &graph, Value elements, const std::string &layer);

}  // namespace frit::cuda
