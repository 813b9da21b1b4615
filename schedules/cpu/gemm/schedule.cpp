#include <bit>

#include "ir/codes.h"
#include "schedules/cpu/gemm/schedule_tiles.h"
#include "schedules/loops/cpu.h"

namespace frit::cpu {
namespace {

using Halide::LoopLevel;
using Halide::TailStrategy;

void stage_left(const Group &group, const GemmTiling &tiling, const LoopLevel &level) {
  Func left = group.func("left");
  const Var k = left.args()[0];
  left.compute_at(level).never_partition_all();
  if (tiling.is_left_transposed) {
    const Var row = left.args()[1];
    left.reorder_storage(row, k).reorder(row, k).bound_extent(row, tiling.tile.rows);
    left.vectorize(row);
    return;
  }
  const Dim &run = tiling.run;
  if (run != tiling.depth && run != 0) {
    const Var tap;
    left.split(k, tap, k, at_most(run, Range::unbounded), TailStrategy::RoundUp);
  }
  const auto lanes = static_cast<int>(std::bit_floor<unsigned>(at_most(run, tiling.tile.lanes)));
  if (lanes > 1) {
    left.vectorize(k, lanes, TailStrategy::GuardWithIf);
  }
}

void stage_right(const Group &group, const GemmTiling &tiling, const LoopLevel &level) {
  const Tile &tile = tiling.tile;
  Func panel = group.func("right");
  const Var column = panel.args()[0];
  if (tiling.is_right_transposed) {
    panel = transposed_in_registers(panel, panel.args()[1], column, {tile.lanes, tile.lanes});
  } else {
    panel.vectorize(column, tile.lanes, TailStrategy::RoundUp);
  }
  if (tiling.code_steps > 1) {
    const Var k = panel.args()[1];
    const Var word;
    panel.align_bounds(k, tiling.code_steps)
        .split(k, word, k, tiling.code_steps, TailStrategy::RoundUp);
    panel.reorder(k, column, word).unroll(k);
  }
  panel.compute_at(level);
  // A tile reads a part of each row. An odd number of lines apart, those use all the cache's sets.
  const int line = 16 * tile.lanes / vector_lanes(group.target);
  const int width = tiling.block_columns * tile.columns;
  if (tiling.block_columns > 1 && width % (2 * line) == 0) {
    panel.bound_storage(column, width + line);
  }
}

// The epilogue reads the finished tile from the stack, so its code is not unrolled with the tile.
void sum_whole_depth(const Group &group, const GemmTiling &tiling, const LoopLevel &level) {
  const Tile &tile = tiling.tile;
  Func product = group.func("product");
  product.compute_at(level).align_bounds(product.args()[0], tile.columns);
  product.bound_extent(product.args()[0], tile.columns).bound_extent(product.args()[1], tile.rows);
  unroll_tile(product, product, tile);
  schedule_sum(group, tile, {product, Var::outermost()}, tiling.run, tiling.depth);
}

// The loops of the sum stay plain, for the back end to replace. They cover just the rows that are
// needed, of all the tile's columns.
void sum_by_call(const Group &group, const GemmTiling &tiling, const LoopLevel &level) {
  const Tile &tile = tiling.tile;
  Func sum = group.func("sum");
  const Var column = sum.args()[0];
  const Var row = sum.args()[1];
  sum.compute_at(level).align_bounds(column, tile.columns).bound_extent(column, tile.columns);
  sum.bound_storage(row, tile.rows).vectorize(column, tile.lanes).never_partition_all();
  sum.update().reorder(column, row, sum.rvars()[0]).never_partition_all();

  // An odd number of lines apart, its rows use all the sets of the cache.
  constexpr int line = 16;
  Func left = group.func("left");
  if (const auto lines = ceil_divide(tiling.depth, line).constant()) {
    left.bound_storage(left.args()[0], static_cast<int>(*lines | 1) * line);
  } else {
    left.align_storage(left.args()[0], line);
  }
}

// Returns the loop over the blocks.
LoopLevel sum_blocks_of_depth(const Group &group, const GemmTiling &tiling, const LoopLevel &task) {
  const Tile &tile = tiling.tile;
  Func product = group.func("product");
  const Var column = product.args()[0];
  const Var row = product.args()[1];
  const RVar block = product.rvars()[0];
  const Var tile_row;
  product.compute_at(task).align_bounds(column, tile.columns);
  product.bound_extent(column, tile.columns).vectorize(column, tile.lanes).unroll(column);
  product.update().split(row, tile_row, row, tile.rows, TailStrategy::RoundUp);
  unroll_tile(product.update().reorder(column, row, tile_row, block), product, tile);
  // Where a block is one tap, a loop for each axis of the window leaves no division in the tile's.
  if (tiling.run == tiling.depth_block) {
    Dim taps = element_count(group.window);
    for (size_t axis = 0; axis + 1 < group.window.size(); ++axis) {
      taps = taps / group.window[axis];
      product.update().split(block, RVar(), block, at_most(taps, Range::unbounded));
    }
  }
  product.update().never_partition_all();
  const Dim run = tiling.run == tiling.depth ? tiling.depth_block : tiling.run;
  schedule_sum(group, tile, {product, tile_row}, run, tiling.depth_block);
  return {product, block};
}

bool masks_codes(const GemmTiling &tiling) {
  return tiling.scales_sums && tiling.code_steps == CodeType{4}.per_word();
}

// All the sums stay in registers. A word of codes is loaded once for all its steps.
void sum_groups(const Group &group, const GemmTiling &tiling, const LoopLevel &task) {
  const Tile &tile = tiling.tile;
  Func product = group.func("product");
  Func sum = group.func("sum");
  const RVar block = product.rvars()[0];
  for (Func func : {product, sum}) {
    const Var column = func.args()[0];
    const Var row = func.args()[1];
    func.align_bounds(column, tile.columns)
        .bound_extent(column, tile.columns)
        .bound_extent(row, tile.rows);
    unroll_tile(func, func, tile);
    unroll_tile(func.update().reorder(column, row, func.rvars()[0]), func, tile);
    func.update().never_partition_all();
  }
  product.compute_at(task);
  sum.compute_at(product, block).update().unroll(sum.rvars()[0], tiling.code_steps);
  if (masks_codes(tiling)) {
    Func totals = group.func("totals");
    totals.compute_root().update().unroll(totals.rvars()[0], tiling.code_steps);
  }
}

void schedule_gemm(Group &group, const GemmTiling &tiling) {
  const Tile &tile = tiling.tile;
  const Var column = group.axes()[0];
  const Var row = group.axes()[1];
  const Var tile_column;
  const Var tile_row;
  const Var block_column;
  const Var block_row;
  const Var stack;
  group.output
      .tile(column, row, tile_column, tile_row, column, row, tile.columns, tile.rows,
            TailStrategy::GuardWithIf)
      .tile(tile_column, tile_row, block_column, block_row, tile_column, tile_row,
            tiling.block_columns, tiling.block_rows, TailStrategy::GuardWithIf)
      .split(block_row, stack, block_row, tiling.stacked_blocks, TailStrategy::GuardWithIf)
      .reorder(column, row, tile_column, tile_row, block_row, block_column, stack)
      .vectorize(column, epilogue_lanes(group, tile.lanes, tile.columns))
      .never_partition_all();
  std::vector<Var> blocks = group.axes(2);
  // A convolution's groups share their pixels' lines of memory, so they follow one another.
  blocks.insert(group.has(Op::convolution) ? blocks.end() : blocks.begin(),
                {block_row, block_column, stack});
  group.output.reorder(std::vector<Halide::VarOrRVar>(blocks.begin(), blocks.end()));
  const Var task = fuse_loops(group.output, blocks);
  group.output.parallel(task).never_partition(task);

  LoopLevel staging(group.output, task);
  if (tiling.is_tensorized()) {
    sum_by_call(group, tiling, {group.output, tile_column});
  } else if (tiling.scales_sums) {
    sum_groups(group, tiling, staging);
  } else if (tiling.depth_block == 0) {
    sum_whole_depth(group, tiling, {group.output, tile_column});
  } else {
    staging = sum_blocks_of_depth(group, tiling, staging);
  }
  if (masks_codes(tiling)) {
    stage_left(group, tiling, LoopLevel::root());
  } else if (tiling.stages_left) {
    stage_left(group, tiling,
               tiling.depth_block == 0 ? LoopLevel(group.output, tile_row) : staging);
  }
  if (tiling.stages_right) {
    stage_right(group, tiling, staging);
  }
}

}  // namespace

Schedule gemm_schedule(const Group &group) {
  const Node &anchor = group.anchor.value();
  if (anchor.attributes.contains("winograd")) {
    return winograd(group);
  }
  const auto &tiling = group.tiling<GemmTiling>();
  Schedule schedule{
      .order = {{"depth_block", std::to_string(tiling.depth_block)},
                {"in_words", tiling.instruction ? "true" : "false"},
                {"marks_rows",
                 tiling.is_tensorized() || tiling.scales_sums ? "false" : marks_rows(group)}},
      .apply = [tiling](Group &scheduled) { schedule_gemm(scheduled, tiling); }};
  if (anchor.op == Op::convolution) {
    schedule.order["grouping"] = "products";
    schedule.order["is_padded"] = tiling.is_padded ? "true" : "false";
  } else if (!tiling.clamps_rows) {
    schedule.order["clamps_rows"] = "false";
  } else if (tiling.scales_sums) {
    schedule.order["scales_sums"] = "true";
    schedule.order["in_place"] = masks_codes(tiling) ? "true" : "false";
    // A task's words are too few for the processor to see a stream in.
    schedule.prefetch_distance = Schedule::next_task;
  }
  return schedule;
}

}  // namespace frit::cpu
