#pragma once

#include <optional>

#include "ir/graph.h"
#include "kernel/machine.h"

namespace frit::cuda {

// Spreads over many blocks the rows that are too long or too few for one each. A reduction is done
// in stages, and a softmax or a norm becomes reductions and a map.
std::optional<Value> lower_rows(Graph &graph, const Node &node, const Machine &machine);

}  // namespace frit::cuda
