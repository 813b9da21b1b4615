#include "planner/legality.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/compose.h"
#include "ir/tensor_cores.h"

namespace frit {
namespace {

// Whether the group's one matmul streams its weights past a few rows.
bool streams_weights(const Graph &graph, const FusedGroup &group, const Device &device) {
  const auto is_matmul = [&](const auto &member) { return graph[member.first].op == Op::matmul; };
  if (!device.with_copy_engine || !group.anchor || graph[*group.anchor].op != Op::matmul ||
      std::ranges::count_if(group.members, is_matmul) > 1) {
    return false;
  }
  const Node &matmul = graph[*group.anchor];
  const auto type = tensor_core_operands(matmul.type, *device.with_copy_engine);
  const auto left = static_extents(graph[matmul.operands[0]].shape);
  return type && is_half(*type) && !matmul.attributes.contains("schedule") && left &&
         left->size() == 2 && left->at(0) <= most_streamed_rows(left->at(1)) &&
         graph[view_of(graph, matmul.operands[1]).source].op == Op::weight;
}

bool are_twins(const Graph &graph, const FusedGroup &first, const FusedGroup &second,
               const Device &device) {
  if (!streams_weights(graph, first, device) || !streams_weights(graph, second, device)) {
    return false;
  }
  const Node &one = graph[first.anchor.value()];
  const Node &other = graph[second.anchor.value()];
  return one.operands[0] == other.operands[0] && one.shape == other.shape &&
         one.attributes == other.attributes;
}

}  // namespace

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

bool fits_in_rows(const Graph &graph, const FusedGroup &producer, const FusedGroup &consumer) {
  if (!producer.anchor || !consumer.anchor || producer.outputs.size() > 1 ||
      !consumer.displaced.contains(producer.outputs[0])) {
    return false;
  }
  const Node &product = graph[*producer.anchor];
  const Node &rows = graph[*consumer.anchor];
  // A thread sums each element alone, in a loop that is unrolled.
  constexpr int64_t deepest = 256;
  return product.op == Op::matmul && product.type == ElementType::f32 &&
         class_of(rows.op) == OpClass::row && !is_user_layer(rows.op) &&
         !product.attributes.contains("schedule") && !rows.attributes.contains("schedule") &&
         static_extents(graph[product.operands[0]].shape) && static_extents(rows.shape) &&
         static_extents(product.shape) &&
         always_at_most(graph[product.operands[0]].shape.back(), deepest);
}

Refusal check_epilogue(const Graph &graph, const FusedGroup &producer, const FusedGroup &consumer,
                       const Layouts &layouts, const Device &device) {
  if (consumer.anchor && !are_twins(graph, producer, consumer, device)) {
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
