#include "schedules/loops/cuda.h"

namespace frit::cuda {
namespace {

using Halide::MemoryType;
using Halide::TailStrategy;

void schedule_network(Group &group) {
  const Node &sort = group.anchor.value();
  const bool has_segments = sort.attributes.contains("segment");
  const int size = at_most(has_segments ? sort.dim("segment") : group.extents[0], 1 << 20);
  const int threads = std::clamp(power_of_two_from(size) / 4, warp_threads, 1024);
  const auto stride_along = [&](Func func, const Var &index) {
    const Var turn;
    const Var thread;
    func.split(index, turn, thread, threads, TailStrategy::GuardWithIf);
    func.reorder(turn, thread).gpu_threads(thread).never_partition_all();
  };

  const Var index = group.axes()[0];
  std::vector<Var> blocks = group.axes(1);
  if (has_segments) {
    blocks.insert(blocks.begin(), Var());
    group.output.split(index, blocks[0], index, size, TailStrategy::GuardWithIf);
  }
  stride_along(group.output, index);
  const Var block = fuse_loops(group.output, blocks);
  group.output.gpu_blocks(block).never_partition_all();

  Func words = group.func("words").compute_at(group.output, block).store_in(MemoryType::GPUShared);
  words.bound_storage(words.args()[0], size).bound_extent(words.args()[1], 1);
  stride_along(words, words.args()[0]);
  // The pairs of one step share no element.
  const std::vector<RVar> loops = words.rvars();
  const RVar turn;
  const RVar thread;
  words.update()
      .allow_race_conditions()
      .split(loops[0], turn, thread, threads, TailStrategy::GuardWithIf)
      .gpu_threads(thread)
      .never_partition_all();
  // Sharing this among the threads is also what puts a barrier between two steps.
  group.func("network").compute_at(words, loops[1]).store_in(MemoryType::GPUShared);
}

void schedule_merge(Group &group) {
  const Var thread = spread_over_threads(group.output, group.axes());
  group.func("taken").compute_at(group.output, thread).update().unscheduled();
}

}  // namespace

Schedule sort_schedule(const Group &group) {
  const bool merges = group.anchor.value().attributes.contains("merges");
  const bool is_narrow =
      !group.is_users && is_half((*group.kernel)[group.anchor.value().operands[0]].type);
  return {.order = {{"narrow", is_narrow ? "true" : "false"}},
          .apply = merges ? schedule_merge : schedule_network};
}

}  // namespace frit::cuda
