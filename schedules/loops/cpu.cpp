#include <algorithm>

#include "schedules/loops/cpu.h"

namespace frit::cpu {

using Halide::TailStrategy;

Var vectorize_elements(const Group &group, int lanes, int64_t reads) {
  if (group.extents.empty()) {
    return Var::outermost();
  }
  Func output = group.output;
  const Var x = group.axes()[0];
  const int64_t budget = task_elements / reads;
  const int64_t vectors = budget / lanes + 1;

  const Var vector;
  output.split(x, vector, x, lanes, TailStrategy::GuardWithIf);
  if (lanes > 1) {
    output.vectorize(x);
  }
  std::vector<Var> outer = group.axes(1);
  if (group.extents[0].range().max > vectors * lanes) {
    const Var chunk;
    output.split(vector, chunk, vector, static_cast<int>(vectors), TailStrategy::GuardWithIf);
    output.never_partition(vector);
    outer.insert(outer.begin(), chunk);
  }
  parallelize(output, outer, budget / at_most(group.extents[0], vectors * lanes));
  return x;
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
