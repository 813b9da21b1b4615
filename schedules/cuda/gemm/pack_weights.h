#pragma once

#include "ir/graph.h"
#include "target/target.h"

namespace frit::cuda {

// Lays out each contraction's weights as its main loop reads them, at load. A convolution's filters
// that are inputs are laid out at each call, as is any large operand that has no strides, or no
// dense channels: each of their elements is read many times.
Graph pack_weights(const Graph &graph, const Target &target);

}  // namespace frit::cuda
