#include "schedules/any/scatters.h"
#include "schedules/cuda/scatter/choose.h"
#include "schedules/loops/cuda.h"

namespace frit::cuda {
namespace {

using Halide::TailStrategy;

constexpr int block_threads = 128;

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
  stage.gpu_tile(fused, RVar(), RVar(), block_threads, TailStrategy::GuardWithIf);
}

void schedule_lines(Group &group) {
  std::vector<Var> lines = group.axes();
  lines.erase(lines.begin() + sequential_loop(group));
  spread_over_threads(group.output.update(), lines);
}

void schedule_owners(Group &group) {
  std::vector<Var> lines = group.axes();
  lines.erase(lines.begin() + sequential_loop(group));
  const RVar owner = group.output.rvars()[2];
  const Var block;
  const Var thread;
  Halide::Stage update = group.output.update();
  if (const int length = vector_length(group.extents[0], 4); length > 1) {
    const Var lane;
    const std::vector<RVar> steps = group.output.rvars();
    update.split(lines[0], lines[0], lane, length, TailStrategy::GuardWithIf);
    update.reorder(lane, steps[0], steps[1]).vectorize(lane);
  }
  update.unroll(group.output.rvars()[0]);
  update.split(fuse_loops(update, lines), block, thread, 64, TailStrategy::GuardWithIf);
  // No two owners write one row.
  const RVar owned_block;
  update.allow_race_conditions().reorder(thread, block, owner).fuse(block, owner, owned_block);
  update.gpu_threads(thread).gpu_blocks(owned_block);
}

}  // namespace

Schedule scatter_schedule(const Group &group) {
  if (const int owners = group.tiling<ScatterTiling>().owners; owners > 0) {
    return {.order = {{"owners", std::to_string(owners)}}, .apply = schedule_owners};
  }
  const bool is_unordered = group.anchor.value().attributes.contains("unordered");
  return {.apply = is_unordered ? schedule_unordered : schedule_lines};
}

}  // namespace frit::cuda
