#include "schedules/loops/cpu.h"

namespace frit::cpu {
namespace {

using Halide::TailStrategy;

int segment_of(const Group &group) {
  const Node &scan = group.anchor.value();
  return scan.attributes.contains("segment") ? static_cast<int>(scan.integer("segment")) : 0;
}

// Lines, or their segments, in parallel. Only the running total is not in vectors.
void schedule_lines(Group &group) {
  const int lanes = vector_lanes(group.target);
  const int segment = segment_of(group);
  const Var index = group.axes()[0];
  std::vector<Var> lines = group.axes(1);
  if (segment > 0) {
    lines.insert(lines.begin(), Var());
    group.output.split(index, lines[0], index, segment, TailStrategy::GuardWithIf);
  }
  const int length = segment > 0 ? segment : at_most(group.extents[0], task_elements);
  const Var line = parallelize(group.output, lines, task_elements / length);
  group.output.vectorize(index, lanes, TailStrategy::GuardWithIf);

  Func running = group.func("running").compute_at(group.output, line);
  running.bound_extent(running.args()[1], 1);
  running.vectorize(running.args()[0], lanes, TailStrategy::GuardWithIf).update().unscheduled();
}

}  // namespace

Schedule scan_schedule(const Group &group) {
  return {.order = {{"run", std::to_string(segment_of(group))}}, .apply = schedule_lines};
}

}  // namespace frit::cpu
