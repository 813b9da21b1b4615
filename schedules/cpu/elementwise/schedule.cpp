#include "schedules/any/element_order.h"
#include "schedules/cpu/elementwise/choose.h"
#include "schedules/loops/cpu.h"

namespace frit::cpu {
namespace {

using Halide::TailStrategy;

// Of a block of a large transpose. Its inputs are prefetched for the block below.
constexpr int streamed_height = 64;

void interleave_vectors(Group &group, int lanes) {
  std::vector<Var> loops = group.axes();
  const Var stream = loops[0];
  const Var line = loops[1];
  const int streams = at_most(group.extents[0], lanes);
  const int64_t budget = task_elements / streams;
  const Var lane;
  const Var vector;
  group.output.bound(stream, 0, streams).unroll(stream);
  group.output.split(line, vector, lane, lanes, TailStrategy::ShiftInwards).vectorize(lane);
  loops.erase(loops.begin(), loops.begin() + 2);
  if (group.extents[1].range().max > budget) {
    loops.insert(loops.begin(), Var());
    group.output.split(vector, loops[0], vector, static_cast<int>(budget / lanes),
                       TailStrategy::GuardWithIf);
  }
  group.output.never_partition(vector);
  parallelize(group.output, loops, budget / at_most(group.extents[1], budget));
}

// A block of each transposed input is turned into L1, and the rest of the kernel reads it there.
void transpose_blocks(Group &group, const ElementTiling &tiling) {
  std::vector<Var> loops = group.axes();
  // A few long runs of the input, which the hardware can prefetch.
  const int width = tiling.tile[0];
  const int height = at_most(group.extents[1], tiling.is_streamed ? streamed_height : 256);
  const Var column;
  const Var row;
  group.output.tile(loops[0], loops[1], column, row, width, height, TailStrategy::GuardWithIf);
  group.output.vectorize(column, tiling.lanes, TailStrategy::GuardWithIf).never_partition_all();
  const Var block = parallelize(group.output, loops, 4 * task_elements / width / height);
  for (const auto &[load, address] : group.loads) {
    if (is_transposed(address, group.loops.extents) && !load.type().is_bool()) {
      const std::vector<Var> axes = load.args();
      transposed_in_registers(load, axes[1], axes[0], tiling.tile).compute_at(group.output, block);
    }
  }
}

void schedule_elements(Group &group) {
  const auto &tiling = group.tiling<ElementTiling>();
  if (tiling.interleaves) {
    interleave_vectors(group, tiling.lanes);
  } else if (tiling.tile[0] > 0) {
    transpose_blocks(group, tiling);
  } else {
    vectorize_elements(group, tiling.lanes);
  }
}

}  // namespace

Schedule elementwise_schedule(const Group &group) {
  const auto &tiling = group.tiling<ElementTiling>();
  return {.apply = schedule_elements,
          .prefetch_distance = tiling.is_streamed ? streamed_height : tiling.next_step};
}

}  // namespace frit::cpu
