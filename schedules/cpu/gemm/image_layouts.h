#pragma once

#include "ir/graph.h"

// How a convolution's image and result should lie in memory.

namespace frit::cpu {

// The image, or a copy of it if its channels lie apart.
Value channels_last(Graph &graph, Value image);

// Has a kernel before the convolution add its padding.
void pad_in_memory(Graph &graph, Node &convolution);

// Whether a convolution's tile, to store a result with its channels first, would write more lines
// of one set of the L1 cache than that holds.
bool would_thrash(const Graph &graph, Value result);

}  // namespace frit::cpu
