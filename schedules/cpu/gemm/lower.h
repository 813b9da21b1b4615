#pragma once

#include <optional>

#include "ir/graph.h"
#include "kernel/machine.h"

namespace frit::cpu {

// Rewrites a matmul or a convolution that would fill its tiles, or the threads, poorly as it is, or
// that Winograd's algorithm can take in another form.
std::optional<Value> lower_contraction(Graph &graph, const Node &node, const Machine &machine);

}  // namespace frit::cpu
