#include "planner/control/timing.h"

#include <algorithm>

#include "planner/control/overlap.h"

namespace frit {
namespace {

std::vector<bool> repeated_nodes(const Graph &graph) {
  std::vector<bool> needs_data;
  std::vector<bool> is_repeated;
  for (Value value = 0; value < graph.size(); ++value) {
    const Node &node = graph[value];
    needs_data.push_back(
        node.op == Op::input || node.op == Op::state || class_of(node.op) == OpClass::control ||
        std::ranges::any_of(node.operands, [&](Value operand) { return needs_data[operand]; }));
    is_repeated.push_back(!needs_data.back() || class_of(node.op) <= OpClass::view ||
                          node.op == Op::enter);
  }
  return is_repeated;
}

}  // namespace

Timing::Timing(const Graph &graph)
    : regions(regions_of(graph)),
      blocks(graph.size(), last_block),
      is_repeated(repeated_nodes(graph)) {
  const Definers definers = definers_of(graph);
  // Calls `visit` with each dependency, and with what stands for the node in that one's region.
  const auto for_each_dependency = [&](Value value, const auto &visit) {
    for (const Value needed : dependencies_of(graph, value, definers)) {
      Value user = value;
      while (regions[user] > regions[needed]) {
        user = regions[user];
      }
      const bool is_around = graph[needed].op == Op::region && user == needed;
      if (regions[user] == regions[needed] && !is_around) {
        visit(needed, user);
      }
    }
  };

  std::vector<int> earliest(graph.size());
  for (Value value = 0; value < graph.size(); ++value) {
    for_each_dependency(value, [&](Value needed, Value user) {
      earliest[user] =
          std::max(earliest[user], earliest[needed] + (ends_block(graph[needed].op) ? 1 : 0));
    });
  }
  for (Value value = 0; value < graph.size(); ++value) {
    blocks[value] = ends_block(graph[value].op) ? earliest[value] : last_block;
  }
  overlap_collectives(graph, blocks);
  for (Value value = graph.size(); value-- > 0;) {
    for_each_dependency(value, [&](Value needed, Value user) {
      if (!ends_block(graph[needed].op)) {
        blocks[needed] = std::min(blocks[needed], blocks[user]);
      }
    });
  }
}

}  // namespace frit
