#include "passes/read_in_order.h"

#include <set>

#include "ir/index_map.h"

namespace frit {
namespace {

// Stands for whatever axis an op's family prefers.
constexpr int own_layout = -1;

bool has_own_layout(Op op) {
  return is_anchor(op) && op != Op::reduce && class_of(op) != OpClass::row;
}

// The innermost of the axes that `moves` holds for.
std::set<int> innermost(int rank, const auto &moves) {
  for (int axis = rank - 1; axis >= 0; --axis) {
    if (moves(axis)) {
      return {axis};
    }
  }
  return {};
}

// The axis of a node's operands that runs along `axis` of its result. A broadcast has none.
std::set<int> operand_axis(const Node &node, int axis) {
  if (node.op != Op::reindex || axis == own_layout) {
    return {axis};
  }
  const Shape &indices = node.dims("indices");
  const int rank = static_cast<int>(indices.size());
  const Indices origin(node.rank());
  Indices step = origin;
  step[axis] = 1;
  const std::set<int> first_to_move = innermost(rank, [&](int source) {
    return indices[source].substitute(step) != indices[source].substitute(origin);
  });
  return first_to_move.empty()
             ? innermost(rank, [&](int source) { return indices[source].uses_axis(axis); })
             : first_to_move;
}

}  // namespace

std::vector<bool> read_in_order(const Graph &graph) {
  const auto last_axis = [&](Value value) {
    return innermost(graph[value].rank(), [&](int axis) { return graph[value].shape[axis] != 1; });
  };
  // The axes that each value's readers would have fastest.
  std::vector<std::set<int>> wanted(graph.size());
  for (const Value result : graph.results()) {
    wanted[result] = last_axis(result);
  }
  std::vector<bool> is_in_order(graph.size());
  for (Value value = graph.size() - 1; value >= 0; --value) {
    const Node &node = graph[value];
    is_in_order[value] = wanted[value] == last_axis(value);
    for (const int axis : has_own_layout(node.op) ? std::set{own_layout} : wanted[value]) {
      for (const Value operand : node.operands) {
        // A pad's value is a scalar.
        if (node.op == Op::reindex || axis < graph[operand].rank()) {
          wanted[operand].merge(operand_axis(node, axis));
        }
      }
    }
  }
  return is_in_order;
}

}  // namespace frit
