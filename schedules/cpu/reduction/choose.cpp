#include "schedules/cpu/reduction/choose.h"

#include <fmt/core.h>

#include <bit>
#include <cmath>

#include "passes/decompose.h"
#include "schedules/any/split_reductions.h"
#include "schedules/machines.h"

namespace frit::cpu {
namespace {

constexpr int64_t fewest_lanes = 8;

// A reduction is better run one result a lane when neighbouring results read neighbouring memory,
// or when there is too little to share out.
bool reduces_columns(Operand operand) {
  operand.address = operand.main_address;
  const int last = static_cast<int>(operand.shape.size()) - 1;
  return operand.shape[last].range().max < 2 * fewest_lanes ||
         (last > 0 && operand.step(last) != 1 && operand.step(last - 1) == 1);
}

// Four vectors of partial results hide the latency of an addition. In a short row, gathering them
// would cost more than that, and the next row's work hides it.
int lanes_for(const Fusion &fusion) {
  const Dim &length = fusion.operands[0].shape.back();
  const int64_t vector = vector_lanes(fusion.target);
  const int fitting = at_most(length, always_at_most(length, 16 * vector) ? vector : 4 * vector);
  return fitting < fewest_lanes ? 1 : static_cast<int>(std::bit_floor<unsigned>(fitting));
}

// Into how many parts to cut each row, so that there are tasks enough.
int64_t parts_for(const Dim &length, const Rows &rows) {
  constexpr int64_t chunk = 4096;
  if (rows.across == 1) {
    const bool is_long = length.constant() > 16 * chunk && rows.count <= 1024;
    return is_long ? length.range().max / chunk : 1;
  }
  // Two sums of about equal length.
  const int64_t expected = length.constant().value_or(std::min(length.range().max, chunk));
  const bool is_long = expected >= (length.constant() ? 1024 : chunk) && rows.count <= 16384;
  return is_long ? static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::sqrt(expected))))
                 : 1;
}

std::optional<Value> lower(Graph &graph, const Node &node, const Machine & /*machine*/) {
  const bool is_row_op = class_of(node.op) == OpClass::row;
  if (!(is_row_op || node.op == Op::reduce) || is_partial(node)) {
    return std::nullopt;
  }
  const Rows rows = rows_of(graph, node);
  if (rows.is_scattered) {
    return is_row_op ? decompose(graph, node) : reduce_in_memory_order(graph, node);
  }
  const int64_t parts = is_row_op ? 1 : parts_for(graph[node.operands[0]].shape.back(), rows);
  return parts > 1 ? std::optional(split_reduction(graph, node, rows, parts)) : std::nullopt;
}

Answer choose(const Fusion &fusion) {
  const bool is_row_op = fusion.anchor && class_of(fusion.anchor->op) == OpClass::row;
  if (fusion.has(Op::scan) ||
      !(is_row_op || fusion.has(Op::reduce) || fusion.has(Op::user_reduce))) {
    return not_for(fusion);
  }
  if (fusion.has(Op::reduce) && reduces_columns(fusion.operands[0])) {
    return Choice{"a result a lane", roofline(fusion), RowTiling{.is_across = true}};
  }
  const int lanes = lanes_for(fusion);
  return Choice{fmt::format("{} lanes a row", lanes), roofline(fusion), RowTiling{.lanes = lanes}};
}

}  // namespace

const KernelFamily reduction_family = {.name = "reduction", .choose = choose, .lower = lower};

}  // namespace frit::cpu
