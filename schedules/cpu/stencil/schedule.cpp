#include <array>

#include "schedules/cpu/stencil/choose.h"
#include "schedules/loops/cpu.h"

namespace frit::cpu {
namespace {

using Halide::TailStrategy;

// Of a convolution whose lines have a fixed length: a few pixels by a vector of filters.
void schedule_groups(Group &group) {
  const int width = at_most(group.anchor.value().shape.rbegin()[1], Range::unbounded);
  const auto &tiling = group.tiling<StencilTiling>();
  const int lanes = tiling.lanes;
  const int block_width = tiling.filter_block;

  const Var line;
  const Var block;
  const std::vector<Var> axes = group.axes();
  group.output.tile(axes[0], axes[1], block, line, axes[0], axes[1], block_width, width,
                    TailStrategy::GuardWithIf);
  group.output.reorder(line, block)
      .vectorize(axes[0], epilogue_lanes(group, lanes, block_width), TailStrategy::GuardWithIf);
  const Var step =
      parallelize(group.output, {line, block}, task_elements / 2 / block_width / width);

  Func lines = group.func("lines");
  const Var filter = lines.args()[0];
  const Var x = lines.args()[1];
  const Var vector;
  const Var tile;
  lines.compute_at(group.output, step).bound_extent(lines.args()[2], 1);
  lines.bound_extent(filter, block_width).bound(x, 0, width);
  lines.tile(filter, x, vector, tile, filter, x, lanes, tiling.pixels, TailStrategy::ShiftInwards);
  // A vector's weights stay in L1 along the line.
  lines.reorder(tile, vector).vectorize(filter).unroll(x).never_partition_all();

  // Neighbouring pixels share their loads, once the taps along the line are unrolled.
  Func sum = group.func("sum");
  const RVar along = sum.rvars()[0];
  sum.compute_at(lines, tile).vectorize(filter).unroll(x);
  sum.update().reorder(filter, x, along, sum.rvars()[1], sum.rvars()[2]);
  sum.update().vectorize(filter).unroll(x).never_partition_all();
  if (tiling.unrolls_taps) {
    sum.update().unroll(along);
  }
}

void schedule_pool(const Group &group) {
  const auto &tiling = group.tiling<StencilTiling>();
  const int taps = at_most(element_count(group.anchor.value().dims("window")), task_elements);
  const Var lane = vectorize_elements(group, tiling.lanes, taps);
  if (tiling.unrolls_taps) {
    // Unrolled, the taps' addresses are worked out once for all the channels.
    Func total = group.func("total").compute_at(group.output, lane);
    for (const RVar &tap : total.rvars()) {
      total.update().unroll(tap);
    }
  }
}

// A band of a group's channels is padded in L1, and then read at every offset of the window.
void schedule_planes(Group &group) {
  const auto &tiling = group.tiling<StencilTiling>();
  const int depth = group.has(Op::pool)
                        ? 1
                        : at_most(group.operands[1].shape[0] / element_count(group.window), 256);
  const int longest_piece = std::clamp(1024 / depth, 8, 128) * vector_lanes(group.target);
  const bool has_lines = group.extents.size() > 3;
  std::vector<Var> loops = group.axes();
  std::rotate(loops.begin(), loops.begin() + 1, loops.end() - 1);
  const int piece =
      at_most(ceil_divide(group.extents[1], tiling.lanes) * tiling.lanes, longest_piece);
  const Var lane;
  const Var vector;
  const Var line;
  const Var lines;
  const Var filter;
  const Var tile;
  const Var channel = group.axes()[0];
  Func output = group.output;
  output.split(channel, channel, tile, tiling.group_width, TailStrategy::GuardWithIf);
  output.split(tile, tile, filter, tiling.filters, TailStrategy::GuardWithIf);
  output.split(loops[0], loops[0], vector, piece, TailStrategy::GuardWithIf);
  output.split(vector, vector, lane, tiling.lanes, TailStrategy::GuardWithIf);
  output.split(loops[1], loops[1], lines, tiling.band, TailStrategy::GuardWithIf);
  output.split(lines, lines, line, tiling.lines, TailStrategy::GuardWithIf);
  std::vector<Halide::VarOrRVar> order = {lane, line, filter, tile, vector, lines};
  order.insert(order.end(), loops.begin(), loops.end());
  output.reorder(order).vectorize(lane).never_partition_all();
  const Var band =
      parallelize(output, loops, task_elements / piece / tiling.band / tiling.group_width);

  Func total = group.func("total").compute_at(output, tile);
  const Var own = total.args()[0];
  const Var x = total.args()[1];
  const RVar down = total.rvars()[0];
  const std::vector<Var> unrolled =
      has_lines ? std::vector{total.args()[2], own} : std::vector{own};
  const std::array extents = {tiling.filters, tiling.lanes, tiling.lines};
  for (size_t axis = 0; axis < total.args().size(); ++axis) {
    total.bound_extent(total.args()[axis], axis < extents.size() ? extents[axis] : 1);
  }
  total.reorder_storage(x, own).reorder(x, own).vectorize(x);
  order = {x};
  for (const Var &axis : unrolled) {
    order.emplace_back(axis);
    total.unroll(axis).update().unroll(axis);
  }
  for (const RVar &tap : total.rvars()) {
    order.emplace_back(tap);
  }
  total.update().reorder(order).vectorize(x).never_partition_all();
  if (tiling.unrolls_taps) {
    total.update().unroll(down);
  }

  Func window = group.func("window").compute_at(output, band);
  std::vector<Var> axes = window.args();
  std::rotate(axes.begin(), axes.begin() + 1, axes.end() - 1);
  window.reorder_storage(axes).reorder(std::vector<Halide::VarOrRVar>(axes.begin(), axes.end()));
  window.split(axes[0], axes[0], lane, vector_lanes(group.target), TailStrategy::RoundUp);
  window.vectorize(lane).never_partition_all();
  for (Func column : group.funcs("column")) {
    column.compute_at(window, lane).update().never_partition_all();
    if (tiling.unrolls_taps) {
      column.update().unroll(column.rvars()[0]);
    }
  }
}

void schedule_any_lines(Group &group) {
  vectorize_elements(group, group.tiling<StencilTiling>().lanes,
                     at_most(group.operands[1].shape[0], task_elements));
}

}  // namespace

Schedule stencil_schedule(const Group &group) {
  if (group.tiling<StencilTiling>().lines > 0) {
    Schedule schedule{.order = {{"first_axis", group.extents.size() > 3 ? "1" : "0"}},
                      .apply = schedule_planes,
                      .prefetch_distance = burst_prefetch_distance(group)};
    if (group.has(Op::convolution)) {
      schedule.order["grouping"] = "direct";
    } else if (group.tiling<StencilTiling>().by_columns) {
      schedule.order["by_columns"] = "true";
    }
    return schedule;
  }
  if (group.has(Op::pool)) {
    return {.apply = schedule_pool};
  }
  return {.apply = group.tiling<StencilTiling>().pixels > 0 ? schedule_groups : schedule_any_lines};
}

}  // namespace frit::cpu
