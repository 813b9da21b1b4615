#include "passes/split_concats.h"

#include <algorithm>

#include "ir/rewrite.h"

namespace frit {
namespace {

constexpr size_t most_parts = 64;
// Halide's time grows faster than a kernel's parts do, so what must be split is split finely.
constexpr std::ptrdiff_t parts_a_branch = 16;

bool is_wide(const Node &node) {
  return node.op == Op::concat && node.operands.size() > most_parts;
}

std::optional<Value> split(Graph &graph, Node node, Value /*original*/) {
  if (!is_wide(node)) {
    return std::nullopt;
  }
  while (std::ssize(node.operands) > parts_a_branch) {
    std::vector<Value> joined;
    for (auto first = node.operands.begin(); first != node.operands.end();) {
      const auto end = first + std::min(parts_a_branch, node.operands.end() - first);
      joined.push_back(end - first == 1
                           ? *first
                           : graph.add(Op::concat, {first, end}, node.attributes, node.layer));
      first = end;
    }
    node.operands = std::move(joined);
  }
  return graph.add(std::move(node));
}

}  // namespace

Graph split_concats(const Graph &graph) {
  const auto is_wide_at = [&](Value value) { return is_wide(graph[value]); };
  return std::ranges::any_of(graph.nodes_of(Op::concat), is_wide_at) ? rewrite(graph, split)
                                                                     : graph;
}

}  // namespace frit
