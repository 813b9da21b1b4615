#pragma once

#include "ir/graph.h"
#include "target/target.h"

namespace frit::cuda {

// A product of a few rows takes in the RMS norm before it, which would cost a launch and do next to
// nothing. The norm's scale moves into the weights, and the matmul gets its `epsilon`: each row of
// the result is then divided by the root of that plus the mean square of its left operand's row.
// If the entry `shares_weights` with others, the scale moves whatever the rows.
Graph fold_norms(const Graph &graph, const Target &target, bool shares_weights);

}  // namespace frit::cuda
