#include <algorithm>
#include <bit>

#include "schedules/cpu/schedules.h"
#include "schedules/cpu/tiles.h"

namespace frit::cpu {
namespace {

using Halide::LoopLevel;
using Halide::TailStrategy;

// A task is a block of tiles. Its part of the right operand stays in the second cache for all its
// rows, while the next part is fetched. The left operand streams: a tile needs little of it.
struct Blocking {
  Tile tile;
  bool stages_left;
  Dim depth;
  int depth_block;     // 0 if the depth is taken whole
  int block_columns;   // in tiles
  int block_rows;      // in tiles
  int stacked_blocks;  // that are run one after another, with the same columns
};

bool is_padded(const Node &anchor) {
  const Shape none(anchor.rank() - 2);
  return anchor.op == Op::convolution &&
         (anchor.dims("before") != none || anchor.dims("after") != none);
}

// Whether tiles can read the right operand where it lies, with no clamp and no long stride.
bool is_packed(const Group &group, const Tile &tile) {
  const Operand &right = group.operands[1];
  const int last = static_cast<int>(right.shape.size()) - 1;
  const int64_t stride = right.step(last - 1).value_or(Range::unbounded);
  return right.is_dense(last, tile.lanes) && stride <= 128 &&
         (stride % tile.columns == 0 || always_divides(tile.columns, group.extents[0]));
}

// The longest block of the depth up to `limit`: whole unrolled steps, whole rows of a window, or
// else one tap.
int depth_block_for(const Group &group, const Dim &depth, int64_t limit) {
  const int64_t whole = depth.constant().value_or(0);
  if (whole <= limit) {
    return 0;
  }
  int64_t unit = 4;
  if (const Dim run = depth_run(group); run != depth) {
    unit = at_most(run * group.window.back(), whole);
    if (unit > limit) {
      return at_most(run, whole);
    }
  }
  for (int64_t length = limit / unit * unit; length > limit / 8; length -= unit) {
    if (whole % length == 0) {
      return static_cast<int>(length);
    }
  }
  return 0;
}

// Enough tasks for many threads, if each can have a few tiles.
void choose_rows(const Group &group, Blocking &blocking) {
  constexpr int64_t wanted_tasks = 48;
  constexpr int64_t tallest = 24;
  // A right operand that is staged is staged again for each block.
  const int64_t lowest =
      is_packed(group, blocking.tile) ? group.parameter("least_block_rows", {8, 4, 24}) : tallest;
  const Dim tiles = ceil_divide(group.extents[1], blocking.tile.rows);
  if (!tiles.constant()) {
    blocking.block_rows = at_most(tiles, lowest);
    blocking.stacked_blocks = at_most(ceil_divide(tiles, blocking.block_rows), tallest / lowest);
    return;
  }
  Shape others(group.extents.begin() + 1, group.extents.end());
  others[0] = ceil_divide(group.extents[0], blocking.tile.columns * blocking.block_columns);
  const Dim even_share = tiles * element_count(others).range().min / wanted_tasks;
  const Dim blocks = max(ceil_divide(tiles, max(min(even_share, tallest), lowest)), 1);
  blocking.block_rows = at_most(ceil_divide(tiles, blocks), tallest);
  blocking.stacked_blocks = always_at_most(tiles, 2 * tallest) ? at_most(blocks, 2 * tallest) : 1;
}

Blocking blocking_for(const Group &group) {
  const Node &anchor = group.anchor.value();
  const Operand &left = group.operands[0];
  const Operand &right = group.operands[1];
  Blocking blocking{.tile = tile_for(group, group.extents[1]),
                    .stages_left = is_padded(anchor) || is_half(left.type) || !left.address ||
                                   (anchor.op == Op::matmul &&
                                    !left.step(static_cast<int>(left.shape.size()) - 1)),
                    .depth = right.shape[right.shape.size() - 2]};
  const Tile &tile = blocking.tile;

  const int64_t cached = int64_t{group.parameter("cached_kilobytes", {256, 128, 512})} << 10;
  const int64_t step_bytes = int64_t{tile.columns} * bytes_of(right.type);
  if (group.extents[1].range().max > tile.rows) {
    blocking.depth_block = depth_block_for(group, blocking.depth, cached / step_bytes);
  }
  // Wide enough to write long runs, and to make good use of rows that are staged for the block.
  const int64_t panel_bytes = step_bytes * at_most(blocking.depth, 1 << 12);
  const int64_t fitting = cached / panel_bytes;
  const int64_t wanted = blocking.stages_left
                             ? 128 / tile.columns
                             : std::max(fitting / 4, std::min<int64_t>(fitting, 64 / tile.columns));
  const Dim panels = ceil_divide(group.extents[0], tile.columns);
  blocking.block_columns = blocking.depth_block == 0 ? at_most(panels, wanted) : 1;
  choose_rows(group, blocking);
  return blocking;
}

void stage_left(const Group &group, const Blocking &blocking, const LoopLevel &level) {
  Func left = group.func("left");
  const Var k = left.args()[0];
  left.compute_at(level).never_partition_all();
  const Dim run = depth_run(group);
  if (run != blocking.depth && run != 0) {
    const Var tap;
    left.split(k, tap, k, at_most(run, Range::unbounded), TailStrategy::RoundUp);
  }
  const auto lanes = static_cast<int>(std::bit_floor<unsigned>(at_most(run, blocking.tile.lanes)));
  if (lanes > 1) {
    left.vectorize(k, lanes, TailStrategy::GuardWithIf);
  }
}

// The epilogue reads the finished tile from the stack, so its code is not unrolled with the tile.
void sum_whole_depth(const Group &group, const Blocking &blocking, const LoopLevel &level) {
  const Tile &tile = blocking.tile;
  Func product = group.func("product");
  product.compute_at(level).align_bounds(product.args()[0], tile.columns);
  product.bound_extent(product.args()[0], tile.columns).bound_extent(product.args()[1], tile.rows);
  unroll_tile(product, product, tile);
  schedule_sum(group, tile, {product, Var::outermost()}, depth_run(group), blocking.depth);
}

// Returns the loop over the blocks.
LoopLevel sum_blocks_of_depth(const Group &group, const Blocking &blocking, const LoopLevel &task) {
  const Tile &tile = blocking.tile;
  Func product = group.func("product");
  const Var column = product.args()[0];
  const Var row = product.args()[1];
  const RVar block = product.rvars()[0];
  const Var tile_row;
  product.compute_at(task).align_bounds(column, tile.columns);
  product.bound_extent(column, tile.columns).vectorize(column, tile.lanes).unroll(column);
  product.update().split(row, tile_row, row, tile.rows, TailStrategy::RoundUp);
  unroll_tile(product.update().reorder(column, row, tile_row, block), product, tile);
  product.update().never_partition_all();
  const Dim run = depth_run(group) == blocking.depth ? blocking.depth_block : depth_run(group);
  schedule_sum(group, tile, {product, tile_row}, run, blocking.depth_block);
  return {product, block};
}

void schedule_matrix_product(Group &group, const Blocking &blocking) {
  const Tile &tile = blocking.tile;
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
            blocking.block_columns, blocking.block_rows, TailStrategy::GuardWithIf)
      .split(block_row, stack, block_row, blocking.stacked_blocks, TailStrategy::GuardWithIf)
      .reorder(column, row, tile_column, tile_row, block_row, block_column, stack)
      .vectorize(column, tile.lanes)
      .never_partition_all();
  std::vector<Var> blocks = group.axes(2);
  blocks.insert(blocks.begin(), {block_row, block_column, stack});
  const Var task = fuse_loops(group.output, blocks);
  group.output.parallel(task).never_partition(task);

  LoopLevel staging(group.output, task);
  if (blocking.depth_block == 0) {
    sum_whole_depth(group, blocking, {group.output, tile_column});
  } else {
    staging = sum_blocks_of_depth(group, blocking, staging);
  }
  if (blocking.stages_left) {
    stage_left(group, blocking, staging);
  }
  if (!is_packed(group, tile) && group.extents[1].range().max > tile.rows) {
    Func panel = group.func("right");
    panel.compute_at(staging).vectorize(panel.args()[0], tile.lanes, TailStrategy::RoundUp);
  }
}

}  // namespace

Schedule matrix_product(const Group &group) {
  const Node &anchor = group.anchor.value();
  if (anchor.attributes.contains("winograd")) {
    return winograd(group);
  }
  const Blocking blocking = blocking_for(group);
  Schedule schedule{
      .order = {{"depth_block", std::to_string(blocking.depth_block)},
                {"marks_rows", marks_rows(group)}},
      .apply = [blocking](Group &scheduled) { schedule_matrix_product(scheduled, blocking); }};
  if (anchor.op == Op::convolution) {
    schedule.order["is_padded"] = is_padded(anchor) ? "true" : "false";
  }
  return schedule;
}

}  // namespace frit::cpu
