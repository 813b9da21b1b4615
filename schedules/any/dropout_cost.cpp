#include "schedules/any/dropout_cost.h"

#include <set>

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

}  // namespace

double dropout_cost(const Graph &graph, const FusedGroup &group, const Machine & /*machine*/) {
  constexpr double prohibitive_microseconds = 1e9;
  const Node &anchor = graph[group.anchor.value()];
  if (anchor.op != Op::attention_gradient) {
    return 0;
  }
  const Value factors = anchor.operands[5];
  return reads_as_many(graph, group, factors, nominal(element_count(graph[factors].shape)))
             ? prohibitive_microseconds
             : 0;
}

}  // namespace frit
