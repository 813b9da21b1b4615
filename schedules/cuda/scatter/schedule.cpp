#include "schedules/any/scatters.h"
#include "schedules/loops/cuda.h"

namespace frit::cuda {
namespace {

using Halide::TailStrategy;

constexpr int block_threads = 128;

// A thread an update, or a vector of those that have one index. Where updates are in runs, the
// thread of each run's first goes on to the others.
void schedule_updates(Group &group) {
  const int axis = sequential_loop(group);
  const std::vector<Var> axes = group.axes();
  std::vector<Halide::VarOrRVar> loops(axes.begin(), axes.end());
  loops[axis] = group.output.rvars()[0];
  std::vector<Halide::VarOrRVar> order = loops;
  Halide::Stage stage = group.output.update().allow_race_conditions();
  const std::optional<Dim> &index = group.operands[1].main_address;
  const bool is_shared = axis > 0 && !(index && index->uses_axis(group.anchor->rank() - 1));
  const int length =
      is_shared ? vector_length(group.extents[0], 16 / std::max(group.output.type().bytes(), 2))
                : 1;
  if (length > 1) {
    const Var lane;
    stage.split(axes[0], axes[0], lane, length, TailStrategy::GuardWithIf).vectorize(lane);
    order.insert(order.begin(), lane);
  }
  stage.reorder(order);
  Halide::VarOrRVar fused = loops[0];
  for (size_t next = 1; next < loops.size(); ++next) {
    const bool has_updates = fused.is_rvar || loops[next].is_rvar;
    const auto both = has_updates ? Halide::VarOrRVar(RVar()) : Halide::VarOrRVar(Var());
    stage.fuse(fused, loops[next], both);
    fused = both;
  }
  const RVar thread;
  stage.gpu_tile(fused, RVar(), thread, block_threads, TailStrategy::GuardWithIf);
  stage.never_partition_all();

  for (Func run : group.funcs("run")) {
    run.compute_at(group.output, thread);
    for (int loop = 0; loop < run.dimensions(); ++loop) {
      run.bound_extent(run.args()[loop], loop == 0 ? length : 1);
    }
    if (length > 1) {
      run.vectorize(run.args()[0]);
      run.update().reorder(run.args()[0], run.rvars()[0]).vectorize(run.args()[0]);
    }
    run.update().never_partition_all();
  }
}

void schedule_lines(Group &group) {
  std::vector<Var> lines = group.axes();
  lines.erase(lines.begin() + sequential_loop(group));
  spread_over_threads(group.output.update(), lines);
}

}  // namespace

Schedule scatter_schedule(const Group &group) {
  const Attributes &attributes = group.anchor.value().attributes;
  if (attributes.contains("grouped")) {
    return {.order = {{"in_runs", "true"}}, .apply = schedule_updates};
  }
  return {.apply = attributes.contains("unordered") ? schedule_updates : schedule_lines};
}

}  // namespace frit::cuda
