#include <algorithm>
#include <bit>

#include "schedules/cpu/schedules.h"

namespace frit::cpu {
namespace {

using Halide::TailStrategy;

// A task is a block of tiles. Each panel of the right operand meets all the block's rows while it
// is in the nearest cache, and those rows stay in the next one for the following panel.
struct Blocking {
  int lanes;
  int tile_columns;
  int tile_rows;
  int block_columns;  // in tiles
  int block_rows;     // in tiles
};

Blocking blocking_for(const Group &group, bool stages_left) {
  constexpr int64_t cached_elements = 56 << 10;
  const Operand &right = group.operands[1];
  const int depth = at_most(right.shape[right.shape.size() - 2], 1 << 12);

  Blocking blocking{.lanes = vector_lanes(group.target) * 4 /
                             std::max(bytes_of(group.anchor.value().type), 4)};
  const int widest = panel_columns(group.target) * blocking.lanes / vector_lanes(group.target);
  const auto fitting = std::bit_ceil<unsigned>(at_most(group.extents[0], widest));
  blocking.tile_columns = std::max(static_cast<int>(fitting), blocking.lanes);
  blocking.tile_rows = at_most(group.extents[1], group.parameter("rows", {6, 4, 3}));
  // Staged rows are made again for each block of columns, so those blocks are wider.
  blocking.block_columns = at_most(ceil_divide(group.extents[0], blocking.tile_columns),
                                   (stages_left ? 128 : 64) / blocking.tile_columns);
  const int64_t cached_rows = std::clamp<int64_t>(cached_elements / depth, 24, 144);
  blocking.block_rows =
      at_most(ceil_divide(group.extents[1], blocking.tile_rows), cached_rows / blocking.tile_rows);
  return blocking;
}

void schedule_register_tile(const Group &group, const Blocking &blocking,
                            const Halide::LoopLevel &tile) {
  const auto unroll_tile = [&](Halide::Stage stage, const Var &column, const Var &row) {
    stage.vectorize(column, blocking.lanes).unroll(column).unroll(row);
  };
  // The epilogue reads the finished tile from the stack, so its code is not unrolled with the tile.
  for (Func func : {group.func("sum"), group.func("product")}) {
    const Var column = func.args()[0];
    const Var row = func.args()[1];
    func.compute_at(tile).align_bounds(column, blocking.tile_columns);
    func.bound_extent(column, blocking.tile_columns).bound_extent(row, blocking.tile_rows);
    unroll_tile(func, column, row);
    if (func.has_update_definition()) {
      const RVar k = func.rvars()[0];
      unroll_tile(func.update().reorder(column, row, k), column, row);
      if (const Operand &right = group.operands[1];
          always_divides(4, right.shape[right.shape.size() - 2])) {
        func.update().unroll(k, 4);
      }
    }
  }
}

void stage_left(const Group &group, const Blocking &blocking, const Halide::LoopLevel &block) {
  Func left = group.func("left");
  const Var k = left.args()[0];
  left.compute_at(block).never_partition_all();
  const Dim run = depth_run(group);
  if (group.anchor.value().op == Op::convolution && run != 0) {
    const Var tap;
    left.split(k, tap, k, at_most(run, Range::unbounded), TailStrategy::RoundUp);
  }
  const auto lanes = static_cast<int>(std::bit_floor<unsigned>(at_most(run, blocking.lanes)));
  if (lanes > 1) {
    left.vectorize(k, lanes, TailStrategy::GuardWithIf);
  }
}

void schedule_matrix_product(Group &group) {
  const Operand &left = group.operands[0];
  const Operand &right = group.operands[1];
  const int last = static_cast<int>(right.shape.size()) - 1;
  const bool stages_left = group.anchor.value().op == Op::convolution || is_half(left.type) ||
                           !left.step(last).has_value();
  const Blocking blocking = blocking_for(group, stages_left);

  const Var column = group.axes()[0];
  const Var row = group.axes()[1];
  const Var tile_column;
  const Var tile_row;
  const Var block_column;
  const Var block_row;
  group.output
      .tile(column, row, tile_column, tile_row, column, row, blocking.tile_columns,
            blocking.tile_rows, TailStrategy::GuardWithIf)
      .tile(tile_column, tile_row, block_column, block_row, tile_column, tile_row,
            blocking.block_columns, blocking.block_rows, TailStrategy::GuardWithIf)
      .reorder(column, row, tile_row, tile_column, block_column, block_row)
      .vectorize(column, blocking.lanes)
      .never_partition_all();
  std::vector<Var> blocks = group.axes(2);
  blocks.insert(blocks.begin(), {block_column, block_row});
  const Var task = fuse_loops(group.output, blocks);
  group.output.parallel(task).never_partition(task);

  schedule_register_tile(group, blocking, {group.output, tile_row});
  if (stages_left) {
    stage_left(group, blocking, {group.output, task});
  }
  const bool is_packed = right.is_dense(last, blocking.tile_columns) &&
                         right.step(last - 1).value_or(Range::unbounded) <= 128;
  if (!is_packed && group.extents[1].range().max > blocking.tile_rows) {
    Func panel = group.func("right");
    panel.compute_at(group.output, tile_column).vectorize(panel.args()[0], blocking.lanes);
  }
}

}  // namespace

Schedule matrix_product(const Group & /*group*/) {
  return {.apply = schedule_matrix_product};
}

}  // namespace frit::cpu
