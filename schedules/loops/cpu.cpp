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

Func transposed_in_registers(Func func, const Var &from, const Var &to, std::array<int, 2> tile) {
  const Var across;
  const Var down;
  Func staged = func.in().reorder_storage(to, from);
  staged.tile(to, from, across, down, to, from, tile[0], tile[1], TailStrategy::ShiftInwards);
  staged.vectorize(to).unroll(from).never_partition_all();
  // Halide joins strided stores that fill a buffer between them into one store of a shuffle.
  func.compute_at(staged, across).bound_extent(to, tile[0]).bound_extent(from, tile[1]);
  func.reorder_storage(to, from).reorder(from, to).vectorize(from).unroll(to);
  return staged;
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
