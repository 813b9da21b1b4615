#include "planner/fusion/legality.h"

#include <fmt/core.h>

namespace frit {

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
  if (class_of(leader.op) == OpClass::sequential) {
    return fmt::format("{} builds its result in memory", name_of(leader.op));
  }
  for (const Value output : producer.outputs) {
    if (consumer.displaced.contains(output)) {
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

Refusal check_size(const FusedGroup &group) {
  if (group.size > largest_group) {
    return fmt::format("the kernel would hold more than {} expressions", largest_group);
  }
  return std::nullopt;
}

}  // namespace frit
