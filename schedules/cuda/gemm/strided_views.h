#pragma once

#include "ir/graph.h"

namespace frit::cuda {

// Whether the operand's last axis is dense, and each other from `first` on has a stride, all in
// multiples of `run` elements. That may be because its producer can store it so.
bool is_strided(const Graph &graph, Value operand, int first, int run = 1);

}  // namespace frit::cuda
