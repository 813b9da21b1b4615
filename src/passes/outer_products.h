#pragma once

#include "ir/graph.h"

namespace frit {

// Makes a multiplication of each matmul whose depth is 1. Rotary embeddings spell their angles so,
// and those would not survive the rounding of a contraction's operands.
Graph multiply_outer_products(const Graph &graph);

}  // namespace frit
