#pragma once

#include "ir/graph.h"

namespace frit {

// Moves a factor a channel that is known at load, such as batch norm's, from after a convolution
// or a matmul, and after its bias if it has one, into the weights and the bias.
Graph fold_scales(const Graph &graph);

}  // namespace frit
