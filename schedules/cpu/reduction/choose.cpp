#include "schedules/cpu/reduction/choose.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <tuple>

#include "ir/compose.h"
#include "kernel/strides.h"
#include "passes/decompose.h"
#include "schedules/any/element_order.h"
#include "schedules/any/split_reductions.h"
#include "schedules/cpu/row_blocks.h"
#include "schedules/cpu/tasks.h"
#include "schedules/machines.h"

namespace frit::cpu {
namespace {

constexpr int64_t fewest_lanes = 8;
constexpr int64_t longest_across = 128;

// A reduction is better run one result a lane when neighbouring results read neighbouring memory,
// or when there is too little to share out.
bool reduces_columns(Operand operand) {
  operand.address = operand.main_address;
  const int last = static_cast<int>(operand.shape.size()) - 1;
  if (operand.shape[last].range().max < 2 * fewest_lanes) {
    return true;
  }
  if (last == 0 || operand.step(last) == 1) {
    return false;
  }
  int column = last - 1;
  while (column > 0 && operand.shape[column] == 1) {
    --column;
  }
  // The clamps of a concat or of padding leave no one step.
  return operand.step(column) == 1 || (operand.step(last) > 1 && !operand.step(column) &&
                                       stride_along(*operand.address, operand.shape, column) <= 1);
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

// Vectors run along a result's last axis. So the sums of columns are made in their memory's order.
std::optional<Value> with_columns_in_order(Graph &graph, const Node &reduce) {
  const Value operand = reduce.operands[0];
  const Shape shape = graph[operand].shape;
  const Dim address = main_address(graph, operand);
  std::vector<int> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order.begin(), order.end() - 1, {}, [&](int axis) {
    return std::tuple(shape[axis] != 1, -stride_along(address, shape, axis), axis);
  });
  if (fastest_axis(address, shape) != order.rbegin()[1] ||
      std::all_of(shape.begin() + order.rbegin()[1] + 1, shape.end() - 1,
                  [](const Dim &extent) { return extent == 1; })) {
    return std::nullopt;
  }
  const Value sums =
      graph.add(Op::reduce, {transpose(graph, operand, order)}, reduce.attributes, reduce.layer);
  order.pop_back();
  return transpose(graph, sums, inverse_of(order));
}

std::optional<Value> lower(Graph &graph, const Node &node, const Machine & /*machine*/) {
  const bool is_row_op = class_of(node.op) == OpClass::row;
  if (!(is_row_op || node.op == Op::reduce) || is_partial(node)) {
    return std::nullopt;
  }
  if (const auto folded = is_row_op ? std::nullopt : as_maps(graph, node)) {
    return folded;
  }
  const Rows rows = rows_of(graph, node);
  // Long rows that lie side by side would not stay in the cache. As sums of columns and a map, they
  // stream.
  const bool is_across = rows.across >= fewest_lanes && rows.length > longest_across &&
                         rows.elements() >= 2 * task_elements;
  if (is_row_op && (rows.is_scattered || is_across)) {
    return decompose(graph, node);
  }
  if (rows.is_scattered) {
    return reduce_in_memory_order(graph, node);
  }
  if (!is_row_op && rows.across >= fewest_lanes && rows.length >= fewest_lanes) {
    if (const auto ordered = with_columns_in_order(graph, node)) {
      return ordered;
    }
  }
  const int64_t parts = is_row_op ? 1 : parts_for(graph[node.operands[0]].shape.back(), rows);
  return parts > 1 ? std::optional(split_reduction(graph, node, rows, parts)) : std::nullopt;
}

// How many elements of each row to transpose at a time, if rows that follow each other can be.
int turned_elements(const Fusion &fusion) {
  const Operand &operand = fusion.operands[0];
  const int last = static_cast<int>(operand.shape.size()) - 1;
  const int side = lanes_within(fusion, operand.shape.back());
  const Dim rows = element_count({operand.shape.begin(), operand.shape.end() - 1});
  return operand.shape.back().constant() && side >= fewest_lanes && always_at_most(256, rows) &&
                 fastest_axis(*operand.main_address, operand.shape) == last
             ? side
             : 0;
}

// Such a row would wait for its folds across lanes. But only so can it run in bands, as a norm
// between two convolutions often does.
bool are_short_and_ragged(const Fusion &fusion) {
  const Shape &shape = fusion.operands[0].shape;
  const bool is_turned = turned_elements(fusion) > 0;
  const int64_t longest = is_turned && fusion.has(Op::softmax) ? 48 : 2 * fewest_lanes;
  return shape.size() > 1 && always_at_most(shape.back(), longest - 1) &&
         !always_divides(fewest_lanes, shape.back()) &&
         (is_turned || nominal(shape.rbegin()[1]) >= 2 * fewest_lanes);
}

// Of a row op, the axis along which short rows lie side by side, or ragged ones follow each other.
std::optional<int> axis_across(const Fusion &fusion) {
  const Operand &operand = fusion.operands[0];
  if (!operand.main_address || fusion.is_users || fusion.target.as_cpp ||
      !always_at_most(operand.shape.back(), longest_across)) {
    return std::nullopt;
  }
  const int last = static_cast<int>(operand.shape.size()) - 1;
  const int axis = fastest_axis(*operand.main_address, operand.shape).value_or(last);
  if (axis != last) {
    return operand.shape[axis].range().max > 1 ? std::optional(axis) : std::nullopt;
  }
  return are_short_and_ragged(fusion) ? std::optional(last - 1) : std::nullopt;
}

Choice choose_columns(const Fusion &fusion) {
  Choice choice{"a result a lane", roofline(fusion), RowTiling{.is_across = true}};
  const Operand &operand = fusion.operands[0];
  if (operand.main_address && !fusion.is_users) {
    Loops loops = merged_rows(fusion, fusion.loops);
    const int64_t columns = loops.extents.empty() ? 0 : loops.extents.back().constant().value_or(0);
    // The processor's prefetcher follows as many streams as a short sum has.
    if (columns > 2 * fewest_lanes && nominal(operand.shape.back()) > 16 &&
        outgrows_cache(fusion, operand.shape) && !fusion.target.as_cpp) {
      choice.tiling = RowTiling{.is_across = true, .block = at_most(columns, 1024)};
    }
    choice.loops = loops;
    loops.extents.push_back(fusion.operands[0].shape.back());
    loops.indices.push_back(axes_of(loops.extents).back());
    choice.operand_loops = loops;
  }
  return choice;
}

// A block is as many rows as fit in L1.
Choice choose_across(const Fusion &fusion, int axis) {
  const Loops loops = merged_rows(fusion, beside_innermost(fusion.loops, axis));
  const Dim &rows = loops.extents.rbegin()[1];
  const int lanes = std::min(element_lanes(fusion, rows), vector_lanes(fusion.target));
  const int vectors = at_most(ceil_divide(rows, lanes), Range::unbounded);
  const int most =
      at_most(task_elements / 2 / lanes / at_most(fusion.extents[0], longest_across), 64);
  const int count = at_most(ceil_divide(vectors, ceil_divide(vectors, most)), most);
  const int block = lanes * (count > 2 ? count + count % 2 : count);
  return {fmt::format("a row a lane, {} at a time", block), roofline(fusion),
          RowTiling{.is_across = true,
                    .lanes = lanes,
                    .block = block,
                    .turned = lanes >= fewest_lanes ? turned_elements(fusion) : 0},
          loops, in_whole_blocks(loops, block)};
}

Answer choose(const Fusion &fusion) {
  const bool is_row_op = fusion.anchor && class_of(fusion.anchor->op) == OpClass::row;
  if (fusion.has(Op::scan) ||
      !(is_row_op || fusion.has(Op::reduce) || fusion.has(Op::user_reduce))) {
    return not_for(fusion);
  }
  if (fusion.has(Op::reduce) && reduces_columns(fusion.operands[0])) {
    return choose_columns(fusion);
  }
  if (const auto axis = is_row_op ? axis_across(fusion) : std::nullopt) {
    return choose_across(fusion, *axis);
  }
  const int lanes = lanes_for(fusion);
  return Choice{.variant = fmt::format("{} lanes a row", lanes),
                .microseconds = roofline(fusion),
                .tiling = RowTiling{.lanes = lanes},
                .band_unit = 1};
}

}  // namespace

const KernelFamily reduction_family = {.name = "reduction", .choose = choose, .lower = lower};

}  // namespace frit::cpu
