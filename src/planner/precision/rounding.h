#pragma once

#include <vector>

#include "ir/graph.h"

namespace frit {

// For each node, whether a reader in its own kernel must see its result rounded to its 16-bit type,
// as a reader of the stored value does. Kernels work in float32, and leave out a rounding only
// where nothing but the last digits of the one reader's result could show that.
std::vector<bool> rounded_values(const Graph &graph);

// Whether each element of its result is one of an operand's, but for its sign.
bool only_selects(const Node &node);

}  // namespace frit
