#pragma once

#include "ir/graph.h"

namespace frit {

// Computes small nodes that need nothing but baked constants, and drops work that changes nothing:
// empty tensors and operands, pads of no width, products with 1. No special value changes, so
// `x * 0` stays. So does a gather that would fail, to fail when it is called.
Graph fold_constants(const Graph &graph);

}  // namespace frit
