#pragma once

#include "ir/graph.h"
#include "kernel/machine.h"

namespace frit::cpu {

// Packs a contraction's weights in panels, which for a 3×3 convolution may first be transformed for
// Winograd's algorithm. Any other convolution that is a GEMM gets its padding in memory,
// and so reads its patches where they lie.
Graph pack_weights(const Graph &graph, const Machine &machine, bool may_join_layers);

// The image, or a copy of it if its channels lie apart.
Value channels_last(Graph &graph, Value image);

// The side of the tiles that Winograd's algorithm should take, or 0 if it does not pay, for a dense
// convolution of images in f32, with no stride or dilation.
int winograd_size(const Shape &result, const Shape &filters, const Target &target);

}  // namespace frit::cpu
