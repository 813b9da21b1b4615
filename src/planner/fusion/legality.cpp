#include "planner/fusion/legality.h"

#include <fmt/core.h>

#include "kernel/strip_sums.h"

namespace frit {
namespace {

// Whether a group that reduces needs `made` only at `place`, which is over the axes of its terms.
bool reads_only_at(const Graph &graph, const FusedGroup &group, Value made, const Indices &place) {
  const Indices row = axes_of(graph[group.anchor.value()].shape);
  const Shape &shape = graph[made].shape;
  // Indices are left out past an op that works out its own.
  std::vector<std::pair<Value, std::optional<Indices>>> pending;
  for (const Value output : group.outputs) {
    pending.emplace_back(output, row);
  }
  std::set<std::pair<Value, std::string>> seen;
  while (!pending.empty()) {
    auto [value, indices] = std::move(pending.back());
    pending.pop_back();
    if (value == made && (!indices || flatten(*indices, shape) != flatten(place, shape))) {
      return false;
    }
    if (!group.members.contains(value) ||
        !seen.emplace(value, indices ? text_of(*indices) : "").second) {
      continue;
    }
    const Node &node = graph[value];
    if (node.op == Op::reduce) {
      indices = axes_of(graph[node.operands[0]].shape);
    } else if (node.op == Op::reindex && indices) {
      indices = substitute(node.dims("indices"), *indices);
    } else if (class_of(node.op) != OpClass::map) {
      indices.reset();
    }
    for (const Value operand : node.operands) {
      pending.emplace_back(operand, indices);
    }
  }
  return true;
}

// Whether the consumer needs only the element of `made` that the leader's kernel is making: a
// statistic at the row that both reduce, or each term of a strip sum.
bool reads_in_step(const Graph &graph, const Node &leader, const FusedGroup &consumer, Value made) {
  if (!consumer.displaced.contains(made)) {
    return true;
  }
  if (!consumer.anchor || graph[*consumer.anchor].op != Op::reduce) {
    return false;
  }
  const Node &reduce = graph[*consumer.anchor];
  const Dim &length = graph[reduce.operands[0]].shape.back();
  return reads_only_at(
      graph, consumer, made,
      leader.op == Op::reduce ? axes_of(reduce.shape) : strips_of(leader, length).indices);
}

}  // namespace

std::set<Value> scattered_into(const Graph &graph) {
  std::set<Value> data;
  for (const Value scatter : graph.nodes_of(Op::scatter)) {
    data.insert(graph[scatter].operands[0]);
  }
  return data;
}

Refusal check_inlining(const Graph &graph, const FusedGroup &producer, bool must_be_stored) {
  if (producer.anchor) {
    return fmt::format("{} needs loops of its own", name_of(graph[*producer.anchor].op));
  }
  if (must_be_stored) {
    return "it has to be in memory anyway";
  }
  if (producer.outputs.size() > 1) {
    return "it shares its work with another value";
  }
  return std::nullopt;
}

Refusal check_epilogue(const Graph &graph, const FusedGroup &producer, const FusedGroup &consumer,
                       const Layouts &layouts, const Machine &machine) {
  if (consumer.anchor &&
      !can_pair(&KernelFamily::shares_loops, graph, producer, consumer, machine)) {
    const std::string_view reader = name_of(graph[*consumer.anchor].op);
    return producer.anchor ? fmt::format("{} and {} each need loops of their own",
                                         name_of(graph[*producer.anchor].op), reader)
                           : fmt::format("{} needs loops of its own", reader);
  }
  const Node &leader = graph[producer.anchor.value_or(producer.outputs[0])];
  if (leader.op == Op::scatter) {
    return fmt::format("{} builds its result in memory", name_of(leader.op));
  }
  for (const Value output : producer.outputs) {
    if (is_strip_sum(graph[output]) && consumer.reads.contains(output)) {
      return "the sums of strips are stored as they are";
    }
    if (!reads_in_step(graph, leader, consumer, output)) {
      return "the reader needs other elements than the one being made";
    }
  }
  for (const Value output : consumer.outputs) {
    const auto layout = layouts.find(output);
    if (layout != layouts.end() && !store_strides(graph, layout->second, loops_of(leader))) {
      return fmt::format("the loops of {} cannot write the reader's layout", name_of(leader.op));
    }
  }
  return std::nullopt;
}

Refusal check_group(const Graph &graph, const FusedGroup &group) {
  int anchors = 0;
  bool is_users = false;
  for (const auto &[value, evaluations] : group.members) {
    anchors += graph[value].op == Op::reduce || value == group.anchor ? 1 : 0;
    is_users |= graph[value].attributes.contains("schedule");
  }
  if (is_users && anchors > 1) {
    return "a user's schedule runs one reduction";
  }
  if (group.size > largest_group) {
    return fmt::format("the kernel would hold more than {} expressions", largest_group);
  }
  return std::nullopt;
}

}  // namespace frit
