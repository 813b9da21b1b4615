#pragma once

#include "ir/graph.h"

namespace frit {

// Joins the matmuls that share a left operand and whose right operands are known at load, such as
// Q, K and V, into one matmul and one bias, with slices after. A matmul that has more of an
// epilogue than a bias stays apart, and keeps it.
Graph merge_matmuls(const Graph &graph);

}  // namespace frit
