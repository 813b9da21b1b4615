#pragma once

#include "ir/graph.h"
#include "ir/target.h"

namespace frit {

// Where a contraction's right operand is known at load, makes it a view of a copy that is laid out
// as the target's inner loop reads it. Values do not change, and no schedule depends on this.
Graph pack_weights(const Graph &graph, const Target &target);

}  // namespace frit
