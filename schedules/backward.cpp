#include <bit>

#include "schedules/backward.h"
#include "schedules/cpu/schedules.h"
#include "schedules/cuda/schedules.h"

namespace frit {

using Halide::TailStrategy;

bool scatters_rows(const Group &group) {
  constexpr int shortest_run = 16;
  const Node &anchor = group.anchor.value();
  if (anchor.op != Op::scatter || anchor.text("combine") == "replace" ||
      anchor.attributes.contains("unordered") || sequential_loop(group) == 0 ||
      group.extents[0].range().max < shortest_run) {
    return false;
  }
  const std::optional<Dim> &indices = group.operands[1].main_address;
  return indices && !indices->uses_axis(anchor.rank() - 1);
}

void bound_strips(const Group &group) {
  for (const char *role : {"dot", "gate_dot", "tile", "peak", "total", "block_sum", "merged"}) {
    for (Func func : group.funcs(role)) {
      // Only the batch's axes follow.
      func.bound_extent(func.args().rbegin()[std::ssize(group.extents) - 2], 1);
    }
  }
}

Schedule cpu::row_scatter() {
  return {.apply = [](Group &group) {
    // Of a few lines of the cache, so that tasks seldom share one.
    constexpr int task_columns = 64;
    const Var column = group.axes()[0];
    const Var lane;
    const Var vector;
    Halide::Stage update = group.output.update();
    const int lanes = std::min(vector_lanes(group.target), at_most(group.extents[0], task_columns));
    update.split(column, column, vector, task_columns, TailStrategy::GuardWithIf)
        .split(vector, vector, lane, lanes, TailStrategy::GuardWithIf)
        .reorder(lane, vector, group.output.rvars()[0])
        .vectorize(lane);
    std::vector<Var> tasks = group.axes();
    tasks.erase(tasks.begin() + sequential_loop(group));
    parallelize(update, tasks, 1);
  }};
}

Schedule cuda::row_scatter(const Group &group) {
  // More owners shorten each thread's chain of updates, but each of them reads all the indices.
  const int owners = static_cast<int>(std::bit_floor<unsigned>(
      at_most(group.extents[sequential_loop(group)], group.parameter("owners", {256, 16, 64}))));
  const auto apply = [](Group &scheduled) {
    std::vector<Var> lines = scheduled.axes();
    lines.erase(lines.begin() + sequential_loop(scheduled));
    const RVar owner = scheduled.output.rvars()[2];
    const Var block;
    const Var thread;
    Halide::Stage update = scheduled.output.update();
    if (const int length = vector_length(scheduled.extents[0], 4); length > 1) {
      const Var lane;
      const std::vector<RVar> steps = scheduled.output.rvars();
      update.split(lines[0], lines[0], lane, length, TailStrategy::GuardWithIf);
      update.reorder(lane, steps[0], steps[1]).vectorize(lane);
    }
    update.unroll(scheduled.output.rvars()[0]);
    update.split(fuse_loops(update, lines), block, thread, 64, TailStrategy::GuardWithIf);
    // No two owners write one row.
    const RVar owned_block;
    update.allow_race_conditions().reorder(thread, block, owner).fuse(block, owner, owned_block);
    update.gpu_threads(thread).gpu_blocks(owned_block);
  };
  return {.order = {{"owners", std::to_string(owners)}}, .apply = apply};
}

}  // namespace frit
