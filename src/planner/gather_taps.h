#pragma once

#include "ir/graph.h"
#include "ir/target.h"

namespace frit {

// Tensor cores are fed runs of channels, and a photograph has three. So a convolution of so few
// gets an image whose channels are a window's taps side by side: those along the last axis, and
// along any other on which windows do not overlap.
Graph gather_taps(const Graph &graph, const Target &target);

}  // namespace frit
