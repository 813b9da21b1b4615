#pragma once

#include "ir/graph.h"

namespace frit {

// Keeps one of each set of nodes that have the same op, type, shape, operands and attributes.
Graph share_subexpressions(const Graph &graph);

}  // namespace frit
