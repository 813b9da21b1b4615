#include "schedules/cuda/attention/schedule_gradient.h"
#include "schedules/loops/cuda.h"

namespace frit::cuda {
namespace {

using Halide::TailStrategy;

// Of a block of threads, of its strip of queries, and half that of a block of keys.
constexpr int side = 16;

// A thread column for each query, and thread rows that stride along the second axis.
void over_threads(Halide::Stage stage, const std::vector<Var> &axes) {
  const Var round;
  const Var thread;
  stage.split(axes[1], round, thread, side, TailStrategy::GuardWithIf);
  stage.reorder(round, axes[0], thread).gpu_threads(axes[0], thread).never_partition_all();
}

void schedule_in_shared_memory(Group &group) {
  const std::vector<Var> axes = group.axes();
  std::vector<Var> strips = group.axes(2);
  strips.insert(strips.begin(), Var());
  group.output.split(axes[1], strips[0], axes[1], side, TailStrategy::GuardWithIf);
  over_threads(group.output, {axes[1], axes[0]});
  const Var block = fuse_loops(group.output, strips);
  group.output.gpu_blocks(block).never_partition_all();

  const bool is_level = group.anchor.value().op == Op::attention_level;
  Func merged = group.func("merged");
  const std::vector<Var> own = merged.args();
  const RVar keys = merged.rvars()[0];
  merged.compute_at(group.output, block).bound(own[0], 0, side);
  bound_strips(group);
  Func tile = group.func("tile");
  tile.compute_at(merged, keys).bound(tile.args()[0], 0, side);
  over_threads(tile, tile.args());
  if (!is_level) {
    merged.update().reorder(own[0], own[1], keys);
    over_threads(merged, own);
    over_threads(merged.update(), own);
    return;
  }
  merged.update().reorder(own[0], keys);
  for (Func fold : {group.func("peak"), group.func("total")}) {
    fold.compute_at(merged, keys).bound(own[0], 0, side);
  }
  for (Func func : {merged, group.func("peak"), group.func("total")}) {
    func.gpu_threads(own[0]).update().gpu_threads(own[0]).never_partition_all();
  }
}

}  // namespace

Schedule attention_gradient() {
  return {.order = {{"strip", std::to_string(side)}, {"key_block", std::to_string(2 * side)}},
          .apply = schedule_in_shared_memory};
}

}  // namespace frit::cuda
