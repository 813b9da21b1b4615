#include "planner/narrowing.h"

namespace frit {

std::vector<bool> narrowable_values(const Graph &graph) {
  std::vector<bool> narrowable(graph.size(), true);
  std::vector<bool> feeds_softmax(graph.size());
  for (Value value = graph.size(); value-- > 0;) {
    const Node &node = graph[value];
    if (node.op == Op::softmax) {
      feeds_softmax[node.operands[0]] = true;
    } else if (node.op == Op::attention && node.operands.size() > 3) {
      feeds_softmax[node.operands[3]] = true;
    } else if (node.op == Op::scatter) {
      narrowable[node.operands[0]] = false;
    }
    if (feeds_softmax[value] && !is_anchor(node.op)) {
      for (const Value operand : node.operands) {
        feeds_softmax[operand] = true;
      }
    }
    if (feeds_softmax[value] || node.type != ElementType::f32 ||
        class_of(node.op) == OpClass::sequential) {
      narrowable[value] = false;
    }
  }
  return narrowable;
}

}  // namespace frit
