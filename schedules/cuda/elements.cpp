#include "schedules/cuda/schedules.h"

namespace frit::cuda {
namespace {

using Halide::TailStrategy;

void spread_over_threads(Halide::Stage stage, const std::vector<Var> &loops) {
  const Var block;
  const Var thread;
  stage.gpu_tile(fuse_loops(stage, loops), block, thread, 128, TailStrategy::GuardWithIf);
}

void schedule_elements(Group &group) {
  const std::vector<Var> loops = group.axes();
  // Reductions have few results and much work for each, so they take all the threads they can.
  if (!loops.empty() && !(group.anchor && group.anchor->op == Op::reduce)) {
    const int widest = 16 / std::max(group.output.types()[0].bytes(), 2);
    if (const int length = vector_length(group.extents[0], widest); length > 1) {
      group.output.vectorize(loops[0], length, TailStrategy::RoundUp);
    }
  }
  spread_over_threads(group.output, loops);
}

// A thread an update, or a vector of those that have one index.
void schedule_unordered(Group &group) {
  const int axis = sequential_loop(group);
  const std::vector<Var> axes = group.axes();
  std::vector<Halide::VarOrRVar> loops(axes.begin(), axes.end());
  loops[axis] = group.output.rvars()[0];
  Halide::Stage stage = group.output.update().allow_race_conditions().reorder(loops);
  const std::optional<Dim> &index = group.operands[1].main_address;
  const int length = vector_length(group.extents[0], 16 / std::max(group.output.type().bytes(), 2));
  if (axis > 0 && length > 1 && !(index && index->uses_axis(group.anchor->rank() - 1))) {
    stage.vectorize(axes[0], length, TailStrategy::GuardWithIf);
  }
  Halide::VarOrRVar fused = loops[0];
  for (size_t next = 1; next < loops.size(); ++next) {
    const bool has_updates = fused.is_rvar || loops[next].is_rvar;
    const auto both = has_updates ? Halide::VarOrRVar(RVar()) : Halide::VarOrRVar(Var());
    stage.fuse(fused, loops[next], both);
    fused = both;
  }
  stage.gpu_tile(fused, RVar(), RVar(), 128, TailStrategy::GuardWithIf);
}

void schedule_sequential(Group &group) {
  if (group.anchor.value().attributes.contains("unordered")) {
    schedule_unordered(group);
    return;
  }
  std::vector<Var> lines = group.axes();
  lines.erase(lines.begin() + sequential_loop(group));
  spread_over_threads(group.output.update(), lines);
}

}  // namespace

Schedule elements(const Group &group) {
  Schedule schedule{.apply = schedule_elements};
  // Halide cannot tell that a thread needs just one pixel of a line, and would compute them all.
  if (group.anchor && group.anchor->op == Op::convolution) {
    schedule.order["by_lines"] = "false";
  }
  return schedule;
}

Schedule sequential() {
  return {.apply = schedule_sequential};
}

int vector_length(const Dim &extent, int limit) {
  int length = limit;
  while (length > 1 && !always_divides(length, extent)) {
    length /= 2;
  }
  return length;
}

}  // namespace frit::cuda
