#include "planner/lowering/lower.h"

#include "ir/rewrite.h"
#include "kernel/family.h"
#include "passes/optimize.h"
#include "passes/share_subexpressions.h"

namespace frit {

Graph lower(Graph graph, const Machine &machine) {
  bool has_changed = false;
  const auto ask = [&](Graph &result, const Node &node, Value) -> std::optional<Value> {
    if (!is_anchor(node.op) || node.attributes.contains("schedule")) {
      return std::nullopt;
    }
    for (const KernelFamily *family : machine.families) {
      if (const auto value = family->lower ? family->lower(result, node, machine) : std::nullopt) {
        has_changed = true;
        return value;
      }
    }
    return std::nullopt;
  };
  // An op is lowered in two or three rounds, and a scan of 2^31 elements in eight.
  constexpr int most_rounds = 10;
  for (int round = 0; round < most_rounds; ++round) {
    has_changed = false;
    Graph lowered = rewrite(graph, ask);
    if (!has_changed) {
      break;
    }
    graph = tidy(std::move(lowered));
  }
  return graph;
}

Graph prepare_operands(Graph graph, const Machine &machine, Joining joining) {
  for (const KernelFamily *family : machine.families) {
    if (family->prepare != nullptr) {
      graph = family->prepare(graph, machine, joining);
    }
  }
  // Several ops may have asked for the same copy.
  return share_subexpressions(graph);
}

}  // namespace frit
