#pragma once

#include "ir/graph.h"
#include "target/target.h"

namespace frit::cuda {

// Most of a key-value cache is empty, and masked out. On a GPU, this tells each attention over a
// cache where the keys that its mask lets through end, so that it reads no more. The search is made
// once for all the heads and layers that share a mask.
Graph bound_keys(const Graph &graph, const Target &target);

}  // namespace frit::cuda
