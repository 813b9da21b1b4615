#pragma once

#include <optional>

#include "ir/graph.h"
#include "kernel/family.h"

namespace frit::cuda {

// Spreads over many blocks the rows that are too long or too few for one each. A reduction is done
// in stages, and a softmax or a norm becomes reductions and a map.
std::optional<Value> lower_rows(Graph &graph, const Node &node, const Machine &machine);

// Rows that lie across memory, and that a contraction wants dense, are transposed first. Their own
// kernel would store them an element at a time.
Graph gather_rows(const Graph &graph, const Machine &machine, Joining joining);

}  // namespace frit::cuda
