#include "planner/prologue_cost.h"

#include <algorithm>
#include <set>

#include "ir/compose.h"
#include "ir/score_ops.h"
#include "ir/tensor_cores.h"

namespace frit {
namespace {

// Whether `value` comes from memory of `size` elements or more that another kernel has written.
bool reads_as_many(const Graph &graph, const FusedGroup &group, Value value, double size) {
  std::set<Value> needed = {value};
  while (!needed.empty()) {
    const Value next = needed.extract(std::prev(needed.end())).value();
    const Node &node = graph[next];
    if (!group.reads.contains(next)) {
      needed.insert(node.operands.begin(), node.operands.end());
    } else if (class_of(node.op) != OpClass::source && nominal(element_count(node.shape)) >= size) {
      return true;
    }
  }
  return false;
}

// Dropout's factors take longer to make than to read. But there is one for each score, and
// attention is to need no such memory.
double cost_of_factors(const Graph &graph, const FusedGroup &group, const Node &gradient) {
  constexpr double prohibitive_microseconds = 1e9;
  const Value factors = gradient.operands[5];
  return reads_as_many(graph, group, factors, nominal(element_count(graph[factors].shape)))
             ? prohibitive_microseconds
             : 0;
}

// What is lost when threads must copy an operand, as the copy engine takes no prologue.
double cost_of_copying(const Graph &graph, const FusedGroup &group, const Node &anchor,
                       const Device &device) {
  const bool is_product =
      class_of(anchor.op) == OpClass::contraction || class_of(anchor.op) == OpClass::attention;
  const auto type =
      tensor_core_operands(graph[anchor.operands[0]].type, device.with_copy_engine.value());
  if (!is_product || !type || !is_half(*type) ||
      (anchor.op == Op::convolution && anchor.integer("groups") > 1)) {
    return 0;
  }
  const Shape &left = graph[anchor.operands[0]].shape;
  const Shape &right = graph[anchor.operands[1]].shape;
  const bool is_convolution = anchor.op == Op::convolution;
  // A few rows are staged by threads anyway, and only the other operands are large.
  const bool has_few_rows = !is_convolution && nominal(left.rbegin()[1]) <= 8;
  for (size_t operand = 0; operand < anchor.operands.size(); ++operand) {
    const bool is_copied = is_score_op(anchor.op) ? is_matrix(anchor, operand)
                                                  : !has_few_rows || (operand != 0 && operand != 3);
    if (is_copied && group.members.contains(view_of(graph, anchor.operands[operand]).source)) {
      constexpr double products_lost_a_microsecond = 3e8;
      const Dim depth =
          is_convolution ? element_count({right.begin(), right.end() - 1}) : right.rbegin()[1];
      return 1.5 * device.launch_microseconds +
             nominal(element_count(anchor.shape)) * nominal(depth) / products_lost_a_microsecond;
    }
  }
  return 0;
}

}  // namespace

double prologue_cost(const Graph &graph, const FusedGroup &group, const Device &device) {
  if (!group.anchor) {
    return 0;
  }
  const Node &anchor = graph[*group.anchor];
  return (anchor.op == Op::attention_gradient ? cost_of_factors(graph, group, anchor) : 0) +
         (device.with_copy_engine ? cost_of_copying(graph, group, anchor, device) : 0);
}

}  // namespace frit
