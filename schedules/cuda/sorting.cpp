#include <bit>

#include "schedules/cuda/schedules.h"

namespace frit::cuda {
namespace {

void schedule_sorting(Group &group) {
  const auto pairs = static_cast<int>(std::bit_ceil<unsigned>(at_most(group.extents[0], 2048)) / 2);
  const std::vector<RVar> loops = group.output.rvars();
  Halide::Stage stage = group.output.update();
  stage.gpu_blocks(fuse_loops(stage, group.axes(1)));
  // The pairs of one step share no element.
  const RVar turn;
  const RVar thread;
  stage.allow_race_conditions()
      .split(loops[0], turn, thread, std::max(pairs, warp_threads),
             Halide::TailStrategy::GuardWithIf)
      .gpu_threads(thread)
      .never_partition_all();
  // Sharing this among the threads is also what puts a barrier between two steps.
  group.func("network").compute_at(group.output, loops[1]).store_in(Halide::MemoryType::GPUShared);
}

}  // namespace

Schedule sorting() {
  return {.apply = schedule_sorting};
}

}  // namespace frit::cuda
