#pragma once

#include <map>
#include <string>

#include "ir/graph.h"

namespace frit {

using Substitutions = std::map<std::string, Dim>;

// Each with the symbols that `sizes` names replaced.
Dim with_symbols(const Dim &dim, const Substitutions &sizes);
Graph with_symbols(const Graph &graph, const Substitutions &sizes);

inline Graph fix_symbols(const Graph &graph, const SymbolValues &sizes) {
  return with_symbols(graph, {sizes.begin(), sizes.end()});
}

}  // namespace frit
