#pragma once

#include "ir/graph.h"

namespace frit {

// Replaces exp(x - max(x)) / sum(exp(x - max(x))), over any axes. A softmax that does not subtract
// the maximum stays, since it overflows where `softmax` does not.
Graph recognise_softmax(const Graph &graph);

}  // namespace frit
