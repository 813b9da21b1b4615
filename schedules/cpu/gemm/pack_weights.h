#pragma once

#include "ir/graph.h"
#include "kernel/family.h"
#include "kernel/machine.h"

namespace frit::cpu {

// Packs a contraction's weights in panels, which for a 3×3 convolution may first be transformed for
// Winograd's algorithm. Any other convolution that is a GEMM gets its padding in memory,
// and so reads its patches where they lie.
Graph pack_weights(const Graph &graph, const Machine &machine, Joining joining);

}  // namespace frit::cpu
