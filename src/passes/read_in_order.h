#pragma once

#include <vector>

#include "ir/graph.h"

namespace frit {

// For each value, whether it is best stored row-major: it reaches the model's results with its last
// axis still the fastest, and meets no op that has a layout of its own, as a convolution does.
std::vector<bool> read_in_order(const Graph &graph);

}  // namespace frit
