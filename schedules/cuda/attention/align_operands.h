#pragma once

#include "ir/graph.h"
#include "target/target.h"

namespace frit::cuda {

// Copies the operands of a large attention that TMA could not bring: heads of a ragged width, or
// across memory, and a bias whose rows start off 16-byte boundaries.
Graph align_attention(const Graph &graph, const Target &target);

}  // namespace frit::cuda
