#include "planner/narrowing.h"

#include "ir/score_ops.h"

namespace frit {

std::vector<bool> narrowable_values(const Graph &graph) {
  std::vector<bool> narrowable(graph.size(), true);
  std::vector<bool> is_delicate(graph.size());
  for (Value value = graph.size(); value-- > 0;) {
    const Node &node = graph[value];
    if (node.op == Op::softmax || node.op == Op::argsort ||
        (node.op == Op::cast && is_integer(node.type))) {
      is_delicate[node.operands[0]] = true;
    } else if (node.op == Op::attention && node.operands.size() > 3) {
      is_delicate[node.operands[3]] = true;
    } else if (is_score_op(node.op)) {
      is_delicate[node.operands[2]] = true;
      is_delicate[node.operands[node.op == Op::attention_level ? 2 : 4]] = true;
    } else if (is_user_layer(node.op) && is_integer(node.type)) {
      for (const Value operand : node.operands) {
        is_delicate[operand] = true;
      }
    } else if (node.op == Op::scatter) {
      narrowable[node.operands[0]] = false;
    }
    if (is_delicate[value] && !is_anchor(node.op)) {
      for (const Value operand : node.operands) {
        is_delicate[operand] = true;
      }
    }
    if (is_delicate[value] || node.type != ElementType::f32 ||
        class_of(node.op) == OpClass::sequential) {
      narrowable[value] = false;
    }
  }
  return narrowable;
}

}  // namespace frit
