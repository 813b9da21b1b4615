#pragma once

#include "ir/graph.h"

namespace frit {

// Moves a batch norm's factor from after a convolution or a matmul, and after its bias if it has
// one, into the weights and the bias.
Graph fold_scales(const Graph &graph);

}  // namespace frit
