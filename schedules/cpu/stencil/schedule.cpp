#include "schedules/cpu/stencil/choose.h"
#include "schedules/loops/cpu.h"

namespace frit::cpu {
namespace {

using Halide::TailStrategy;

// Of a convolution whose lines have a fixed length: a few pixels by a vector of filters.
void schedule_groups(Group &group) {
  const int width = at_most(group.anchor.value().shape.rbegin()[1], Range::unbounded);
  const auto [lanes, pixels, block_width, unrolls_taps] = group.tiling<StencilTiling>();

  const Var line;
  const Var block;
  const std::vector<Var> axes = group.axes();
  group.output.tile(axes[0], axes[1], block, line, axes[0], axes[1], block_width, width,
                    TailStrategy::GuardWithIf);
  group.output.reorder(line, block).vectorize(axes[0], lanes, TailStrategy::GuardWithIf);
  const Var step =
      parallelize(group.output, {line, block}, task_elements / 2 / block_width / width);

  Func lines = group.func("lines");
  const Var filter = lines.args()[0];
  const Var x = lines.args()[1];
  const Var vector;
  const Var tile;
  lines.compute_at(group.output, step).bound_extent(lines.args()[2], 1);
  lines.bound_extent(filter, block_width).bound(x, 0, width);
  lines.tile(filter, x, vector, tile, filter, x, lanes, pixels, TailStrategy::ShiftInwards);
  lines.vectorize(filter).unroll(x).never_partition_all();

  // Neighbouring pixels share their loads, once the taps along the line are unrolled.
  Func sum = group.func("sum");
  const RVar along = sum.rvars()[0];
  sum.compute_at(lines, vector).vectorize(filter).unroll(x);
  sum.update().reorder(filter, x, along, sum.rvars()[1], sum.rvars()[2]);
  sum.update().vectorize(filter).unroll(x).never_partition_all();
  if (unrolls_taps) {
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

void schedule_any_lines(Group &group) {
  vectorize_elements(group, group.tiling<StencilTiling>().lanes,
                     at_most(group.operands[1].shape[0], task_elements));
}

}  // namespace

Schedule stencil_schedule(const Group &group) {
  if (group.has(Op::pool)) {
    return {.apply = schedule_pool};
  }
  return {.apply = group.tiling<StencilTiling>().pixels > 0 ? schedule_groups : schedule_any_lines};
}

}  // namespace frit::cpu
