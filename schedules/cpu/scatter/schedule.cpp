#include "schedules/any/scatters.h"
#include "schedules/cpu/scatter/choose.h"
#include "schedules/loops/cpu.h"

namespace frit::cpu {
namespace {

using Halide::TailStrategy;

// A task takes some columns through all the updates, in order.
void schedule_columns(Group &group) {
  // At least a few lines of the cache, so that tasks seldom share one.
  const int task_columns = 64 * at_most(group.extents[0] / 256, 16);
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
}

void schedule_lines(Group &group) {
  const int line = sequential_loop(group);
  std::vector<Var> lines = group.axes();
  lines.erase(lines.begin() + line);
  const Dim steps = group.operands.back().shape.rbegin()[line];
  parallelize(group.output.update(), lines, task_elements / at_most(steps, task_elements));
}

}  // namespace

Schedule scatter_schedule(const Group &group) {
  return {.apply = scatters_rows(group) ? schedule_columns : schedule_lines};
}

}  // namespace frit::cpu
