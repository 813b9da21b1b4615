#pragma once

#include <vector>

#include "ir/graph.h"

namespace frit {

// For each node, whether a 16-bit precision may store it in 16 bits.
//
// Scores and masks may not. A mask's "minus infinity" is often the lowest float32, which rounds to
// a true infinity in both narrow types and would turn a wholly masked row into NaN. Nor may what
// is sorted or cast to an integer, where a rounding is another index, or what a sequential op reads
// back. Nor may a statistic or a compared selection, such as the maximum that an argmax looks for:
// it must match the values that it came from, which may be wide.
std::vector<bool> narrowable_values(const Graph &graph);

}  // namespace frit
