#pragma once

#include "ir/graph.h"

namespace frit::cuda {

// Whether an operand has a stride for each axis from `first` on, so that a main loop can copy it in
// whole runs along one of `dense`. It counts if its producer can store it so.
bool is_strided(const Graph &graph, Value operand, int first, std::initializer_list<int> dense);

}  // namespace frit::cuda
