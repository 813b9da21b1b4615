#pragma once

#include "ir/graph.h"

namespace frit {

// The graph with each of the symbols that `sizes` names replaced by its size.
Graph fix_symbols(const Graph &graph, const SymbolValues &sizes);

}  // namespace frit
