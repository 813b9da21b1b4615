#include "schedules/any/element_order.h"
#include "schedules/cuda/elementwise/choose.h"
#include "schedules/loops/cuda.h"

namespace frit::cuda {
namespace {

using Halide::TailStrategy;

// A block takes a part of one row, and a thread elements of that a block apart, as one vector.
void stride_along_rows(Func output, std::vector<Var> loops, int steps, int threads) {
  const Var step;
  const Var thread;
  output.split(loops[0], loops[0], thread, steps * threads, TailStrategy::GuardWithIf);
  output.split(thread, step, thread, threads).reorder(step, thread);
  output.vectorize(step).gpu_threads(thread).gpu_blocks(fuse_loops(output, loops));
  output.never_partition_all();
}

// Shares a tile out among a block's threads, in vectors along `fast`. Both loops then count tiles.
void spread_tile(Func func, const Var &fast, const Var &slow, std::array<int, 2> tile, int vector,
                 int threads) {
  const Var lane;
  const Var across;
  const Var down;
  const Var thread;
  const Var round;
  func.split(fast, fast, lane, vector, TailStrategy::RoundUp);
  func.split(fast, fast, across, tile[0] / vector, TailStrategy::GuardWithIf);
  func.split(slow, slow, down, tile[1], TailStrategy::GuardWithIf);
  func.reorder(lane, across, down, fast, slow).fuse(across, down, thread);
  func.split(thread, round, thread, threads, TailStrategy::GuardWithIf);
  func.reorder(lane, round, thread).unroll(round).gpu_threads(thread).never_partition_all();
  if (vector > 1) {
    func.vectorize(lane);
  }
}

void schedule_tiles(const Group &group, const ElementTiling &tiling) {
  Func output = group.output;
  const std::vector<Var> loops = group.axes();
  const auto [width, height] = tiling.tile;
  spread_tile(output, loops[0], loops[1], tiling.tile, tiling.vector, tiling.threads);
  const Var block = fuse_loops(output, loops);
  output.gpu_blocks(block).never_partition_all();

  // An odd pitch spreads a column over the banks.
  const int pitch = height | 1;
  int64_t room = int64_t{48} << 10;
  for (auto [func, address] : group.loads) {
    const int64_t bytes = int64_t{pitch} * width * func.type().bytes();
    if (bytes > room || !is_transposed(address, group.loops.extents)) {
      continue;
    }
    room -= bytes;
    const std::vector<Var> axes = func.args();
    func.compute_at(output, block).store_in(Halide::MemoryType::GPUShared);
    func.reorder_storage(axes[1], axes[0]).bound_storage(axes[1], pitch);
    func.bound_storage(axes[0], width).reorder(axes[1], axes[0]);
    spread_tile(func, axes[1], axes[0], {height, width}, tiling.read_vector, tiling.threads);
  }
}

// With several steps, a thread takes a vector from each of that many parts of the whole.
void schedule_vectors(const Group &group, const ElementTiling &tiling) {
  Func output = group.output;
  const std::vector<Var> loops = group.axes();
  if (tiling.vector > 1) {
    const bool is_ragged = !always_divides(tiling.vector, group.extents[0]);
    output.vectorize(loops[0], tiling.vector,
                     is_ragged ? TailStrategy::GuardWithIf : TailStrategy::RoundUp);
  }
  if (tiling.steps == 1) {
    spread_over_threads(output, loops, tiling.threads);
    return;
  }
  const Var step;
  const Var place = fuse_loops(output, loops);
  const Dim part = element_count(group.extents) / (tiling.vector * tiling.steps);
  output.split(place, step, place, at_most(part, Range::unbounded), TailStrategy::RoundUp);
  output.reorder(step, place).unroll(step);
  output.gpu_tile(place, Var(), Var(), tiling.threads, TailStrategy::GuardWithIf);
  output.never_partition_all();
}

// With no store between them, the compiler joins the loads that rows share, and what comes of them.
void schedule_rows(const Group &group, const ElementTiling &tiling) {
  Func output = group.output;
  const std::vector<Var> loops = group.axes();
  const Var lane;
  const Var row;
  output.tile(loops[0], loops[1], lane, row, tiling.vector, tiling.rows, TailStrategy::RoundUp);
  const Var thread = spread_over_threads(output.vectorize(lane).unroll(row), loops, tiling.threads);
  for (auto [func, address] : group.loads) {
    func.compute_at(output, thread).vectorize(func.args()[0]).unroll(func.args()[1]);
    func.bound_extent(func.args()[0], tiling.vector).bound_extent(func.args()[1], tiling.rows);
  }
}

void schedule_elements(Group &group) {
  const auto &tiling = group.tiling<ElementTiling>();
  const std::vector<Var> loops = group.axes();
  if (tiling.tile[0] > 0) {
    schedule_tiles(group, tiling);
  } else if (tiling.rows > 1) {
    schedule_rows(group, tiling);
  } else if (tiling.vector == 1 && tiling.steps > 1) {
    stride_along_rows(group.output, loops, tiling.steps, tiling.threads);
  } else {
    schedule_vectors(group, tiling);
  }
}

}  // namespace

Schedule elementwise_schedule(const Group & /*group*/) {
  return {.apply = schedule_elements};
}

}  // namespace frit::cuda
