#include "schedules/cuda/sort/choose.h"
#include "schedules/loops/cuda.h"

namespace frit::cuda {
namespace {

using Halide::MemoryType;
using Halide::TailStrategy;

// Neighbouring threads take neighbouring elements, and each has a few of those in flight.
void stride_along(Func func, const Var &index, int threads, int in_flight) {
  const Var turn;
  const Var thread;
  const Var few;
  func.split(index, turn, thread, threads, TailStrategy::GuardWithIf);
  func.split(turn, turn, few, in_flight, TailStrategy::GuardWithIf).unroll(few);
  func.reorder(few, turn, thread).gpu_threads(thread).never_partition_all();
}

void schedule_network(Group &group) {
  const auto &tiling = group.tiling<SortTiling>();
  const int threads = std::clamp(tiling.words / tiling.run, warp_threads, 1024);
  const int in_flight = std::min(tiling.run, 8);

  const Var index = group.axes()[0];
  std::vector<Var> blocks = group.axes(1);
  if (group.anchor.value().attributes.contains("segment")) {
    blocks.insert(blocks.begin(), Var());
    group.output.split(index, blocks[0], index, tiling.words, TailStrategy::GuardWithIf);
  }
  stride_along(group.output, index, threads, in_flight);
  const Var block = fuse_loops(group.output, blocks);
  group.output.gpu_blocks(block).never_partition_all();

  Func words = group.func("words").compute_at(group.output, block).store_in(MemoryType::GPUShared);
  words.bound_storage(words.args()[0], tiling.words).bound_extent(words.args()[1], 1);
  stride_along(words, words.args()[0], threads, in_flight);
  // The runs of one pass share no word.
  for (const int update : {0, 1}) {
    const RVar turn;
    const RVar thread;
    words.update(update)
        .allow_race_conditions()
        .split(words.rvars(update)[0], turn, thread, threads, TailStrategy::GuardWithIf)
        .gpu_threads(thread)
        .never_partition_all();
  }
  // Sharing this among the threads is also what puts a barrier between two passes.
  group.func("network").compute_at(words, words.rvars(1)[1]).store_in(MemoryType::GPUShared);
}

// A thread that stored its own run would write parts of sectors. So the results change hands in
// shared memory.
void schedule_merge(Group &group) {
  constexpr int threads = 128;
  const int run = group.tiling<SortTiling>().run;
  const std::vector<Var> loops = group.axes();
  const Var step;
  const Var thread;
  group.output.split(loops[0], loops[0], thread, threads * run, TailStrategy::GuardWithIf);
  group.output.split(thread, step, thread, threads).reorder(step, thread).unroll(step);
  const Var block = fuse_loops(group.output, loops);
  group.output.gpu_threads(thread).gpu_blocks(block).never_partition_all();

  Func source = group.func("source").compute_at(group.output, block);
  const Var offset = source.args()[0];
  const Var piece = source.args()[1];
  source.bound(offset, 0, run).bound_storage(offset, run + 1).unroll(offset);
  source.align_bounds(piece, threads).bound_extent(piece, threads).gpu_threads(piece);
  source.never_partition_all();
  group.func("taken").compute_at(source, piece).update().unscheduled();
  Func walk = group.func("walk").compute_at(source, piece);
  walk.bound(walk.args()[0], 0, run + 1).bound_extent(walk.args()[1], 1).unroll(walk.args()[0]);
  walk.update().unroll(walk.rvars()[0]);
}

void schedule_counts(Group &group) {
  constexpr int in_flight = 16;
  stride_along(group.output, group.axes()[0], warp_threads, in_flight);
  const Var block = fuse_loops(group.output, group.axes(1));
  group.output.gpu_blocks(block);
  Func tally = group.func("tally").compute_at(group.output, block).store_in(MemoryType::GPUShared);
  stride_along(tally, tally.args()[0], warp_threads, in_flight);
  tally.update().allow_race_conditions().gpu_threads(tally.rvars()[1]);
}

}  // namespace

Schedule sort_schedule(const Group &group) {
  if (group.has(Op::cumcount)) {
    return {.order = {{"subgroup", std::to_string(warp_threads)}}, .apply = schedule_counts};
  }
  const auto &tiling = group.tiling<SortTiling>();
  return {.order = {{"narrow", tiling.is_narrow ? "true" : "false"},
                    {"run", std::to_string(tiling.run)}},
          .apply = tiling.words == 0 ? schedule_merge : schedule_network};
}

}  // namespace frit::cuda
