#pragma once

#include "ir/graph.h"

namespace frit::cuda {

// An argsort of short rows as two reductions, which suit any layout: one counts the elements that
// come before each, and the other finds the element that has each count.
Value sort_by_ranks(Graph &graph, const Node &argsort);

}  // namespace frit::cuda
