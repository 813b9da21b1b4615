#pragma once

#include "ir/graph.h"

namespace frit {

// Turns a concat of very many parts into a tree of smaller ones. A kernel chooses among its parts
// in one nested expression, and a launch may have room for only some hundreds of pointers.
Graph split_concats(const Graph &graph);

}  // namespace frit
