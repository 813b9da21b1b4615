#include "schedules/cpu/scan/choose.h"
#include "schedules/loops/cpu.h"

namespace frit::cpu {
namespace {

using Halide::TailStrategy;

int segment_of(const Group &group) {
  const Node &scan = group.anchor.value();
  return scan.attributes.contains("segment") ? static_cast<int>(scan.integer("segment")) : 0;
}

// Shares out the lines, or their segments, `together` side by side. Returns the loop over those.
Var share_lines(const Group &group, std::vector<Var> lines, int together) {
  const int segment = segment_of(group);
  const Var index = group.axes()[0];
  Func output = group.output;
  if (segment > 0) {
    lines.insert(lines.begin(), Var());
    output.split(index, lines[0], index, segment, TailStrategy::GuardWithIf);
  }
  const int length = segment > 0 ? segment : at_most(group.extents[0], task_elements);
  return parallelize(output, lines, task_elements / length / together);
}

// Only the running total is not in vectors.
void schedule_in_order(Group &group) {
  const int lanes = vector_lanes(group.target);
  const Var line = share_lines(group, group.axes(1), 1);
  group.output.vectorize(group.axes()[0], lanes, TailStrategy::GuardWithIf);
  Func running = group.func("running").compute_at(group.output, line);
  running.bound_extent(running.args()[1], 1);
  running.vectorize(running.args()[0], lanes, TailStrategy::GuardWithIf).update().unscheduled();
}

// A vector's rounds stay in registers, and the last is kept for the line.
void schedule_in_vectors(Group &group) {
  const int width = group.tiling<ScanTiling>().lanes;
  const Var line = share_lines(group, group.axes(1), 1);
  group.output.vectorize(group.axes()[0], width, TailStrategy::GuardWithIf);
  const std::vector<Func> rounds = group.funcs("round");
  Func last = rounds.back();
  for (Func round : rounds) {
    const std::vector<Var> axes = round.args();
    round.compute_at(last, last.args()[1]).bound(axes[0], 0, width).vectorize(axes[0]);
  }
  last.compute_at(group.output, line).bound_extent(last.args()[2], 1);
  Func before = group.func("before").compute_at(group.output, line);
  before.bound_extent(before.args()[1], 1).update().unscheduled();
}

void schedule_across(Group &group) {
  const auto &tiling = group.tiling<ScanTiling>();
  const std::vector<Var> rows = group.axes(1);
  const Var row;
  group.output.split(rows[0], rows[0], row, tiling.block, TailStrategy::GuardWithIf);
  group.output.reorder(row, group.axes()[0]).vectorize(row, tiling.lanes).never_partition_all();
  Func running = group.func("running");
  running.compute_at(group.output, share_lines(group, rows, tiling.block));
  const std::vector<Var> axes = running.args();
  running.bound_extent(axes[1], 1).reorder_storage(axes[2], axes[0]).reorder(axes[2], axes[0]);
  running.vectorize(axes[2], tiling.lanes, TailStrategy::GuardWithIf);
  running.update().reorder(axes[2], running.rvars()[0]);
  running.update().vectorize(axes[2], tiling.lanes, TailStrategy::GuardWithIf);
}

}  // namespace

Schedule scan_schedule(const Group &group) {
  const auto &tiling = group.tiling<ScanTiling>();
  Schedule schedule{
      .order = {{"run", std::to_string(segment_of(group))}},
      .apply = tiling.kind == ScanTiling::Kind::across ? schedule_across : schedule_in_order};
  if (tiling.kind == ScanTiling::Kind::in_vectors) {
    schedule.order["width"] = std::to_string(tiling.lanes);
    schedule.apply = schedule_in_vectors;
    schedule.generator = "vector_scan";
    schedule.prefetch_distance = burst_prefetch_distance(group);
  }
  return schedule;
}

}  // namespace frit::cpu
