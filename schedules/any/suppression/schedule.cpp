#include "schedules/loops/cpu.h"
#include "schedules/loops/cuda.h"

namespace frit::any {
namespace {

using Halide::MemoryType;
using Halide::TailStrategy;

constexpr int bits = 32;

int words_of(const Group &group) {
  return at_most(ceil_divide(group.extents[0], bits), bits);
}

// For a Func that is needed for one row at a time, and has these extents there.
Func bound_row(Func func, const std::vector<int> &extents) {
  const std::vector<Var> axes = func.args();
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (axis < extents.size()) {
      func.bound(axes[axis], 0, extents[axis]);
    } else {
      func.bound_extent(axes[axis], 1);
    }
  }
  return func;
}

// The words that are kept stay in registers.
void bound_words(const Group &group) {
  const int words = words_of(group);
  bound_row(group.func("entrants"), {words});
  Func kept = bound_row(group.func("kept"), {words});
  kept.unroll(kept.args()[0]).update().unroll(kept.rvars()[0]).unroll(kept.rvars()[2]);
}

void schedule_tasks(Group &group) {
  bound_words(group);
  const Var row = cpu::parallelize(group.output, group.axes(1), 1);
  group.func("entrants").compute_at(group.output, row).update().unscheduled();
  group.func("kept").compute_at(group.output, row);
  Func victims = group.func("victims").compute_at(group.output, row);
  bound_row(victims, {bits, words_of(group), words_of(group)});
  const Var own_bit = victims.args()[0];
  victims.vectorize(own_bit).update().reorder(own_bit, victims.rvars()[0]);
  victims.update().vectorize(own_bit, vector_lanes(group.target)).never_partition_all();
}

// All of a block's threads find the conflicts. Then each of one warp takes every turn.
void schedule_blocks(Group &group) {
  bound_words(group);
  const Var word;
  const Var thread;
  group.output.split(group.axes()[0], word, thread, bits, TailStrategy::GuardWithIf);
  const Var row = fuse_loops(group.output.reorder(word, thread), group.axes(1));
  group.output.unroll(word).gpu_threads(thread).gpu_blocks(row).never_partition_all();
  Func kept = group.func("kept").compute_at(group.output, thread);
  kept.update().unroll(kept.rvars()[1], 8);

  Func entrants = group.func("entrants").compute_at(group.output, row);
  entrants.store_in(MemoryType::GPUShared).gpu_threads(entrants.args()[0]);
  entrants.update().unroll(entrants.rvars()[0]).gpu_threads(entrants.args()[0]);

  Func victims = group.func("victims");
  Func shared = victims.in().compute_at(group.output, row).store_in(MemoryType::GPUShared);
  const std::vector<Var> axes = shared.args();
  const int words = words_of(group);
  bound_row(shared, {bits, words, words});
  const Var turn;
  shared.split(fuse_loops(shared, {axes[0], axes[1], axes[2]}), turn, thread,
               std::min(bits * words * words, 1024), TailStrategy::GuardWithIf);
  shared.reorder(turn, thread).gpu_threads(thread).never_partition_all();
  victims.compute_at(shared, turn).update().never_partition_all();
}

}  // namespace

Schedule suppression_schedule(const Group &group) {
  return {.apply = group.target.backend == Backend::cuda ? schedule_blocks : schedule_tasks};
}

}  // namespace frit::any
