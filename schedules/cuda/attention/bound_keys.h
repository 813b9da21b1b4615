#pragma once

#include "ir/graph.h"
#include "target/target.h"

namespace frit::cuda {

// Masks mostly spell causality, padding or the empty part of a cache. This gives attention the
// bounds of ir/key_bounds.h, so that it reads neither the keys that follow nor the zeros before.
// The search is made once for all the heads and layers that share a mask.
Graph bound_keys(const Graph &graph, const Target &target);

}  // namespace frit::cuda
