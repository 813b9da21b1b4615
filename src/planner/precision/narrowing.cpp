#include "planner/precision/narrowing.h"

#include <algorithm>

#include "ir/compose.h"
#include "ir/score_ops.h"
#include "planner/precision/rounding.h"

namespace frit {
namespace {

// The results of reductions and scans, partial sums, and of maps of those, unless a contraction
// wants them narrow.
std::vector<bool> statistics_of(const Graph &graph) {
  std::vector<bool> is_statistic(graph.size());
  for (Value value = 0; value < graph.size(); ++value) {
    const Node &node = graph[value];
    const auto is_like_statistic = [&](Value operand) {
      const Value source = view_of(graph, operand).source;
      return is_statistic[source] &&
             element_count(graph[source].shape) == element_count(node.shape);
    };
    is_statistic[value] = node.op == Op::reduce || node.op == Op::scan ||
                          node.attributes.contains("partial") ||
                          (class_of(node.op) == OpClass::map &&
                           std::ranges::any_of(node.operands, is_like_statistic));
    if (class_of(node.op) == OpClass::contraction) {
      is_statistic[view_of(graph, node.operands[0]).source] = false;
    }
  }
  return is_statistic;
}

}  // namespace

std::vector<bool> narrowable_values(const Graph &graph) {
  std::vector<bool> narrowable = statistics_of(graph);
  narrowable.flip();
  std::vector<bool> is_delicate(graph.size());
  std::vector<bool> is_compared(graph.size());
  for (Value value = graph.size(); value-- > 0;) {
    const Node &node = graph[value];
    if (info_of(node.op).types == OpTypes::compared || (is_compared[value] && only_selects(node))) {
      narrowable[value] = false;
      for (const Value operand : node.operands) {
        is_compared[operand] = true;
      }
    }
    if (node.op == Op::softmax || node.op == Op::argsort || node.op == Op::bitcast ||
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
    // What is rounded to bf16 anyway loses nothing.
    const bool is_rounded = node.op == Op::cast && node.type == ElementType::bf16;
    if (is_delicate[value] && !is_anchor(node.op) && !is_rounded) {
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
