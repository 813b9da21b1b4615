#pragma once

#include "ir/graph.h"
#include "schedules/cpu/gemm/winograd.h"
#include "target/target.h"

namespace frit::cpu {

// The side of the tiles that Winograd's algorithm should take, or 0 if it does not pay, for a dense
// convolution of images in f32, with no stride or dilation.
int winograd_size(const Shape &result, const Shape &filters, const Target &target);

// The filters as a node that is marked `winograd` takes them.
Value transformed(Graph &graph, Value filters, const Winograd &winograd);

}  // namespace frit::cpu
