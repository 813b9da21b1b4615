#pragma once

#include "ir/graph.h"
#include "target/target.h"

namespace frit::cuda {

// A model often spells causality, a sliding window or padding as a dense mask. Where a template can
// use that, this tells the ops of attention's backward pass which squares of their mask hide every
// score, and which change none. One summary serves all the heads and layers that share a mask.
Graph summarise_masks(const Graph &graph, const Target &target);

}  // namespace frit::cuda
