#pragma once

#include "ir/graph.h"
#include "schedules/cpu/gemm/winograd.h"
#include "target/target.h"

namespace frit::cpu {

// The size of the tiles that Winograd's algorithm should take, or 0 if it does not pay, for a dense
// convolution of images in f32, with no stride.
int winograd_size(const Shape &result, const Shape &filters, const Shape &dilations,
                  const Target &target);

// Marks a convolution `winograd`, and gives it its filters as it then takes them.
void use_winograd(Graph &graph, Node &convolution, int size);

}  // namespace frit::cpu
