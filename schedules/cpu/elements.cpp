#include <algorithm>
#include <bit>

#include "schedules/cpu/schedules.h"

namespace frit::cpu {
namespace {

using Halide::TailStrategy;

// Roughly how many elements are read for each one written.
int64_t reads_per_element(const Group &group) {
  if (!group.anchor) {
    return 1;
  }
  if (group.anchor->op == Op::pool) {
    return at_most(element_count(group.anchor->dims("window")), task_elements);
  }
  const Operand &last = group.operands.back();
  return at_most(group.anchor->op == Op::reduce ? last.shape.back() : last.shape[0], task_elements);
}

void schedule_elements(Group &group) {
  if (group.extents.empty()) {
    return;
  }
  const Op op = group.anchor ? group.anchor->op : Op::copy;
  if (op == Op::convolution && group.anchor->shape.rbegin()[1].constant() > 0) {
    schedule_groups(group);
    return;
  }
  const Var x = group.axes()[0];
  const int64_t budget = task_elements / reads_per_element(group);
  const int lanes = static_cast<int>(
      std::bit_floor<unsigned>(at_most(group.extents[0], lanes_along(group, group.extents[0]))));
  const int64_t vectors = budget / lanes + 1;

  const Var vector;
  group.output.split(x, vector, x, lanes, TailStrategy::GuardWithIf);
  if (lanes > 1) {
    group.output.vectorize(x);
  }
  if (op == Op::pool && reads_per_element(group) <= 25) {
    // Unrolled, the taps' addresses are worked out once for all the channels.
    Func total = group.func("total");
    total.compute_at(group.output, x).update().unroll(total.rvars()[0]);
  }
  std::vector<Var> outer = group.axes(1);
  if (group.extents[0].range().max > vectors * lanes) {
    const Var chunk;
    group.output.split(vector, chunk, vector, static_cast<int>(vectors), TailStrategy::GuardWithIf);
    group.output.never_partition(vector);
    outer.insert(outer.begin(), chunk);
  }
  parallelize(group.output, outer, budget / at_most(group.extents[0], vectors * lanes));
}

void schedule_sequential(Group &group) {
  const int line = sequential_loop(group);
  std::vector<Var> lines = group.axes();
  lines.erase(lines.begin() + line);
  const Dim steps = group.operands.back().shape.rbegin()[line];
  parallelize(group.output.update(), lines, task_elements / at_most(steps, task_elements));
}

}  // namespace

Schedule elements() {
  return {.apply = schedule_elements};
}

Schedule sequential() {
  return {.apply = schedule_sequential};
}

int lanes_along(const Group &group, const Dim &extent) {
  const int wide = vector_lanes(group.target) * group.parameter("vectors", {2, 1, 4});
  return always_divides(wide, extent) ? wide : vector_lanes(group.target);
}

Var parallelize(Halide::Stage stage, const std::vector<Var> &loops, int64_t iterations) {
  const Var inner = fuse_loops(stage, loops);
  if (!loops.empty()) {
    const Var task;
    stage.split(inner, task, inner, static_cast<int>(std::max<int64_t>(iterations, 1)),
                TailStrategy::GuardWithIf);
    // Splitting off the last task would double the code, to save one comparison a row.
    stage.parallel(task).never_partition(task, inner);
  }
  return inner;
}

}  // namespace frit::cpu
