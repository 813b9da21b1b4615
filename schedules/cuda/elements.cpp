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

void schedule_sequential(Group &group) {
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
