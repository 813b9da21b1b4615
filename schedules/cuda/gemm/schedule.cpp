#include "schedules/cuda/gemm/choose.h"
#include "schedules/loops/cuda.h"

namespace frit::cuda {
namespace {

using Halide::TailStrategy;

// One thread's tile of sums. `run` is how much of the depth it takes, or a divisor of that.
void accumulate_in_registers(const Group &group, int columns, int rows, const Dim &run) {
  Func sum = group.func("sum");
  const Var column = sum.args()[0];
  const Var row = sum.args()[1];
  const RVar k = sum.rvars()[0];
  sum.align_bounds(column, columns);
  sum.bound_extent(column, columns).bound_extent(row, rows).unroll(row);
  sum.update().reorder(column, row, k).unroll(row);
  if (columns > 1) {
    sum.vectorize(column).update().vectorize(column);
  }

  // A few steps of the depth at a time, so that the left operand is loaded in vectors too.
  if (const int steps = vector_length(depth_run(group), 4); steps > 1) {
    const RVar outer;
    const RVar inner;
    sum.update().split(k, outer, inner, steps).unroll(inner);
    // Unrolled further, so that many loads are in flight before the first is needed.
    const RVar batch;
    sum.update().split(outer, batch, outer, vector_length(run, 32) / steps).unroll(outer);
    Func left = group.func("left");
    left.compute_at(sum, outer).store_in(Halide::MemoryType::Register);
    left.vectorize(left.args()[0], steps).unroll(left.args()[1]);
  }
}

void schedule_register_tiles(Group &group) {
  const Var column = group.axes()[0];
  const Var row = group.axes()[1];
  const int columns = vector_length(group.extents[0], 4);
  const bool is_large = group.tiling<GemmTiling>().is_large;
  const int rows = at_most(group.extents[1], is_large ? 4 : 2);

  const Var thread_column;
  const Var thread_row;
  const Var block_column;
  const Var block_row;
  group.output
      .tile(column, row, thread_column, thread_row, column, row, columns, rows,
            TailStrategy::GuardWithIf)
      .tile(thread_column, thread_row, block_column, block_row, thread_column, thread_row, 16,
            at_most(ceil_divide(group.extents[1], rows), is_large ? 8 : 4),
            TailStrategy::GuardWithIf)
      .unroll(row)
      .gpu_threads(thread_column, thread_row);
  std::vector<Var> blocks = group.axes(2);
  blocks.insert(blocks.begin(), {block_column, block_row});
  group.output.gpu_blocks(fuse_loops(group.output, blocks)).never_partition_all();

  if (columns > 1) {
    group.output.vectorize(column);
  }
  group.func("sum").compute_at(group.output, thread_column);
  accumulate_in_registers(group, columns, rows, depth_run(group));
}

// A block makes a small tile. Its threads sum shares of the depth, and then add those up.
void schedule_shared_depth(Group &group) {
  const Var column = group.axes()[0];
  const Var row = group.axes()[1];
  const int columns = vector_length(group.extents[0], 4);
  const int rows = at_most(group.extents[1], 4);
  const int tile_columns = 4 * columns;
  const int tile_rows = at_most(ceil_divide(group.extents[1], rows), 2) * rows;

  std::vector<Var> blocks = group.axes(2);
  blocks.insert(blocks.begin(), {Var(), Var()});
  group.output.tile(column, row, blocks[0], blocks[1], column, row, tile_columns, tile_rows,
                    TailStrategy::GuardWithIf);
  const Var block = fuse_loops(group.output, blocks);
  // Halide gives a block the most threads that any stage has along each axis, so all use one.
  group.output.fuse(column, row, column)
      .gpu_blocks(block)
      .gpu_threads(column)
      .never_partition_all();

  Func sum = group.func("sum");
  const std::vector<Var> axes = sum.args();
  const Var thread_column;
  const Var thread_row;
  Func shares = sum.in();
  shares.compute_at(group.output, block).align_bounds(axes[0], tile_columns);
  shares.bound_extent(axes[0], tile_columns).bound_extent(axes[1], tile_rows);
  shares.tile(axes[0], axes[1], thread_column, thread_row, axes[0], axes[1], columns, rows,
              TailStrategy::RoundUp);
  const Var thread = fuse_loops(shares, {thread_column, thread_row, axes[2]});
  shares.gpu_threads(thread).unroll(axes[1]);
  if (columns > 1) {
    shares.vectorize(axes[0]);
  }
  sum.compute_at(shares, thread);
  accumulate_in_registers(group, columns, rows, group.tiling<GemmTiling>().depth_share);
}

}  // namespace

Schedule gemm_schedule(const Group &group) {
  const auto &tiling = group.tiling<GemmTiling>();
  Schedule schedule{.tensor_cores = tiling.templates};
  if (group.has(Op::convolution)) {
    schedule.order["grouping"] = "products";
  }
  if (tiling.depth_share > 0) {
    schedule.order["depth_block"] = std::to_string(tiling.depth_share);
    schedule.apply = schedule_shared_depth;
  } else if (tiling.templates.empty()) {
    schedule.apply = schedule_register_tiles;
  }
  return schedule;
}

}  // namespace frit::cuda
