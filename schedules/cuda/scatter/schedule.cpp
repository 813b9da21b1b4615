#include "schedules/any/scatters.h"
#include "schedules/cuda/scatter/choose.h"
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

// A block is one owner, of some columns. Its threads find the owner's updates together.
void schedule_owners(Group &group) {
  std::vector<Var> lines = group.axes();
  lines.erase(lines.begin() + sequential_loop(group));
  const std::vector<RVar> steps = group.output.rvars();
  const int length = vector_length(group.extents[0], 4);
  constexpr int threads = 256;
  const Var lane;
  const Var thread;
  // No two owners write one row.
  Halide::Stage update = group.output.update().allow_race_conditions();
  update.split(lines[0], lines[0], lane, length, TailStrategy::GuardWithIf);
  update.split(lines[0], lines[0], thread, threads, TailStrategy::GuardWithIf);
  std::vector<Halide::VarOrRVar> order = {lane, steps[0], steps[1], thread, steps[2]};
  order.insert(order.end(), lines.begin(), lines.end());
  order.emplace_back(steps[3]);
  update.reorder(order).gpu_threads(thread).never_partition_all();
  if (length > 1) {
    update.vectorize(lane);
  }
  const RVar block;
  update.fuse(fuse_loops(update, lines), steps[3], block).gpu_blocks(block);

  Func owned = group.func("owned");
  Func shared =
      owned.in().compute_at(group.output, steps[2]).store_in(Halide::MemoryType::GPUShared);
  const std::vector<Var> axes = shared.args();
  for (size_t axis = 1; axis < axes.size(); ++axis) {
    shared.bound_extent(axes[axis], 1);
  }
  shared.bound_extent(axes[0], threads).gpu_threads(axes[0]).never_partition_all();
  owned.compute_at(shared, axes[0]).update().unroll(owned.rvars()[0]);

  // Neighbouring threads read neighbouring indices. The pitch spreads a word's over the banks.
  Func flags = group.func("is_own").compute_at(group.output, steps[2]);
  const std::vector<Var> places = flags.args();
  flags.store_in(Halide::MemoryType::GPUShared).reorder_storage(places[1], places[0]);
  flags.bound_extent(places[1], threads).bound_storage(places[1], threads + 4);
  for (size_t axis = 2; axis < places.size(); ++axis) {
    flags.bound_extent(places[axis], 1);
  }
  const Var turn;
  flags.split(fuse_loops(flags, {places[0], places[1]}), turn, thread, threads)
      .reorder(turn, thread);
  flags.unroll(turn, 8).gpu_threads(thread).never_partition_all();
}

}  // namespace

Schedule scatter_schedule(const Group &group) {
  if (const int owners = group.tiling<ScatterTiling>().owners; owners > 0) {
    return {.order = {{"owners", std::to_string(owners)}}, .apply = schedule_owners};
  }
  const Attributes &attributes = group.anchor.value().attributes;
  if (attributes.contains("grouped")) {
    return {.order = {{"in_runs", "true"}}, .apply = schedule_updates};
  }
  return {.apply = attributes.contains("unordered") ? schedule_updates : schedule_lines};
}

}  // namespace frit::cuda
