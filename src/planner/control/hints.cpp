#include "planner/control/hints.h"

#include "ir/regions.h"
#include "passes/fix_symbols.h"
#include "passes/rebuilder.h"

namespace frit {

Graph without_hints(const Graph &graph) {
  Substitutions bounds;
  const Graph unbound = replace_matches(graph, [&](Rebuilder &rebuilder, Value old) {
    const Node &node = graph[old];
    if (node.op != Op::bind || !node.attributes.contains("hint")) {
      return std::optional<Value>();
    }
    bounds.emplace(symbols_defined_by(node).front(), with_symbols(node.dim("most"), bounds));
    return std::optional(rebuilder[node.operands[0]]);
  });
  return bounds.empty() ? graph : with_symbols(unbound, bounds);
}

}  // namespace frit
