#include <algorithm>
#include <bit>

#include "schedules/cpu/gemm/schedule_tiles.h"
#include "schedules/loops/cpu.h"

namespace frit::cpu {
namespace {

using Halide::LoopLevel;
using Halide::TailStrategy;

// A task is a block of tiles. Its part of the right operand stays in the second cache for all its
// rows, while the next part is fetched. The left operand streams: a tile needs little of it.
struct Blocking {
  Tile tile;
  bool in_pairs;  // if so, the depth and its parts count pairs of elements
  bool stages_left;
  bool is_left_transposed;
  Dim depth;
  Dim run;             // of the depth, that is evenly spaced in memory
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

// Whether the weights are packed for dot products.
bool has_pairs(const Group &group) {
  const Operand &right = group.operands[1];
  if (!allows_dot_products(group.anchor.value().type, group.target) || !right.address ||
      right.type != ElementType::bf16 || !always_divides(2, depth_run(group))) {
    return false;
  }
  const int last = static_cast<int>(right.shape.size()) - 1;
  return right.is_dense(last - 1, 2) && !right.step(last - 1);
}

// Whether tiles can read the right operand where it lies, with no clamp and no long stride.
bool is_packed(const Group &group, const Tile &tile) {
  const Operand &right = group.operands[1];
  const int last = static_cast<int>(right.shape.size()) - 1;
  const int64_t stride = right.step(last - 1).value_or(Range::unbounded);
  return has_pairs(group) ||
         (right.is_dense(last, tile.lanes) && stride <= 128 &&
          (stride % tile.columns == 0 || always_divides(tile.columns, group.extents[0])));
}

// Whether the left operand's rows lie side by side, and each step of a sum reads a far line of the
// cache for a few bytes. It is then staged, if several tiles would read it.
bool is_transposed(const Group &group, const Tile &tile) {
  const Operand &left = group.operands[0];
  const int last = static_cast<int>(left.shape.size()) - 1;
  return group.anchor.value().op == Op::matmul && tile.rows > 1 && left.step(last - 1) == 1 &&
         left.step(last) != 1 && !always_at_most(group.extents[0], 2 * tile.columns);
}

// The longest block of the depth up to `limit`: whole unrolled steps, whole rows of a window, or
// else one tap.
int depth_block_for(const Group &group, const Blocking &blocking, int64_t limit) {
  const int64_t whole = blocking.depth.constant().value_or(0);
  if (whole <= limit) {
    return 0;
  }
  int64_t unit = 4;
  if (const Dim &run = blocking.run; run != blocking.depth) {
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

// What a block costs besides its sums, in rows of tiles: handing it to a thread, fetching its part
// of the right operand, and staging that again.
double block_overhead(const Group &group, const Blocking &blocking) {
  constexpr double products_a_handover = 16384;
  const Tile &tile = blocking.tile;
  const Operand &right = group.operands[1];
  const double products = static_cast<double>(tile.rows * tile.columns * blocking.block_columns) *
                          at_most(blocking.depth, 1 << 12);
  const bool is_dense = right.is_dense(static_cast<int>(right.shape.size()) - 1, tile.lanes);
  // A ragged last vector is gathered, as every vector of a transposed operand is.
  const double staging = is_dense && always_divides(tile.lanes, group.extents[0]) ? 0.5 : 8;
  return products_a_handover / products + 0.25 + (is_packed(group, tile) ? 0 : staging);
}

void choose_rows(const Group &group, Blocking &blocking) {
  constexpr int64_t tallest = 24;
  const Dim tiles = ceil_divide(group.extents[1], blocking.tile.rows);
  if (!tiles.constant()) {
    const int64_t rows =
        is_packed(group, blocking.tile) ? group.parameter("least_block_rows", {8, 4, 24}) : tallest;
    blocking.block_rows = at_most(tiles, rows);
    blocking.stacked_blocks = at_most(ceil_divide(tiles, blocking.block_rows), tallest / rows);
    return;
  }
  Shape others(group.extents.begin() + 1, group.extents.end());
  others[0] = ceil_divide(group.extents[0], blocking.tile.columns * blocking.block_columns);
  const bool is_panel_staged = blocking.depth_block == 0 && !is_packed(group, blocking.tile);
  blocking.block_rows =
      pieces_a_task({.count = at_most(tiles, Range::unbounded),
                     .sets = std::max<int64_t>(element_count(others).range().min, 1),
                     .least = group.parameter("least_block_rows", {4, 8, 24}),
                     .most = is_panel_staged ? 4 * tallest : tallest,
                     .overhead = block_overhead(group, blocking)});
  const Dim blocks = ceil_divide(tiles, blocking.block_rows);
  // A thread's tasks share the larger of the two: their columns' weights, or else their rows, which
  // then stay in its cache from one kernel to the next.
  const Dim row_elements = group.extents[1] * (group.extents[0] + depth_run(group));
  const bool shares_columns = always_at_most(tiles, 2 * tallest) &&
                              !always_at_most(blocking.depth * group.extents[0], row_elements);
  blocking.stacked_blocks = shares_columns ? at_most(blocks, 2 * tallest) : 1;
}

Blocking blocking_for(const Group &group) {
  const Node &anchor = group.anchor.value();
  const Operand &left = group.operands[0];
  const Operand &right = group.operands[1];
  const bool in_pairs = has_pairs(group);
  const int step = in_pairs ? 2 : 1;
  const auto left_step = left.step(static_cast<int>(left.shape.size()) - 1);
  const bool is_left_ready =
      in_pairs ? left.type == ElementType::bf16 && left_step == 1
               : !is_half(left.type) && left.address && (left_step || anchor.op != Op::matmul);
  Blocking blocking{.tile = tile_for(group, group.extents[1]),
                    .in_pairs = in_pairs,
                    .stages_left = is_padded(anchor) || !is_left_ready,
                    .depth = right.shape[right.shape.size() - 2] / step,
                    .run = depth_run(group) / step};
  const Tile &tile = blocking.tile;

  const int64_t cached = int64_t{group.parameter("cached_kilobytes", {256, 128, 512})} << 10;
  const int64_t step_bytes = int64_t{tile.columns} * bytes_of(right.type) * step;
  if (group.extents[1].range().max > tile.rows) {
    blocking.depth_block = depth_block_for(group, blocking, cached / step_bytes);
  }
  blocking.is_left_transposed =
      !in_pairs && blocking.depth_block == 0 && is_transposed(group, tile);
  blocking.stages_left |= blocking.is_left_transposed;
  // Wide enough to write long runs, and to make good use of rows that are staged for the block.
  const int64_t panel_bytes = step_bytes * at_most(blocking.depth, 1 << 12);
  const int64_t fitting = cached / panel_bytes;
  const int64_t wanted = blocking.stages_left
                             ? (blocking.is_left_transposed ? 192 : 128) / tile.columns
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
  if (blocking.is_left_transposed) {
    const Var row = left.args()[1];
    left.reorder_storage(row, k).reorder(row, k).bound_extent(row, blocking.tile.rows);
    left.vectorize(row);
    return;
  }
  const Dim &run = blocking.run;
  if (run != blocking.depth && run != 0) {
    const Var tap;
    left.split(k, tap, k, at_most(run, Range::unbounded), TailStrategy::RoundUp);
  }
  const auto lanes = static_cast<int>(std::bit_floor<unsigned>(at_most(run, blocking.tile.lanes)));
  if (lanes > 1) {
    left.vectorize(k, lanes, TailStrategy::GuardWithIf);
  }
}

void stage_right(const Group &group, const Blocking &blocking, const LoopLevel &level) {
  const Tile &tile = blocking.tile;
  Func panel = group.func("right");
  const Var column = panel.args()[0];
  panel.compute_at(level).vectorize(column, tile.lanes, TailStrategy::RoundUp);
  // A tile reads a part of each row. An odd number of lines apart, those use all the cache's sets.
  const int line = 16 * tile.lanes / vector_lanes(group.target);
  const int width = blocking.block_columns * tile.columns;
  if (blocking.block_columns > 1 && width % (2 * line) == 0) {
    panel.bound_storage(column, width + line);
  }
}

// The epilogue reads the finished tile from the stack, so its code is not unrolled with the tile.
void sum_whole_depth(const Group &group, const Blocking &blocking, const LoopLevel &level) {
  const Tile &tile = blocking.tile;
  Func product = group.func("product");
  product.compute_at(level).align_bounds(product.args()[0], tile.columns);
  product.bound_extent(product.args()[0], tile.columns).bound_extent(product.args()[1], tile.rows);
  unroll_tile(product, product, tile);
  schedule_sum(group, tile, {product, Var::outermost()}, blocking.run, blocking.depth);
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
  const Dim run = blocking.run == blocking.depth ? blocking.depth_block : blocking.run;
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
    stage_left(group, blocking,
               blocking.depth_block == 0 ? LoopLevel(group.output, tile_row) : staging);
  }
  if (!is_packed(group, tile) && group.extents[1].range().max > tile.rows) {
    stage_right(group, blocking, staging);
  }
}

// Whether every read of the left operand is in a loop that has a version for each number of rows.
// Clamps would then only cost registers, and LLVM may put them in vectors, and spill sums for that.
bool skips_missing_rows(const Group &group, const Blocking &blocking) {
  const Operand &left = group.operands[0];
  const int last = static_cast<int>(left.shape.size()) - 1;
  return !group.target.as_cpp && !blocking.stages_left && left.step(last) == 1 &&
         blocking.depth.constant() >= 16;
}

}  // namespace

Schedule gemm_schedule(const Group &group) {
  const Node &anchor = group.anchor.value();
  if (anchor.attributes.contains("winograd")) {
    return winograd(group);
  }
  const Blocking blocking = blocking_for(group);
  Schedule schedule{
      .order = {{"depth_block", std::to_string(blocking.depth_block)},
                {"in_pairs", blocking.in_pairs ? "true" : "false"},
                {"marks_rows", marks_rows(group)}},
      .apply = [blocking](Group &scheduled) { schedule_matrix_product(scheduled, blocking); }};
  if (anchor.op == Op::convolution) {
    schedule.order["is_padded"] = is_padded(anchor) ? "true" : "false";
  } else if (skips_missing_rows(group, blocking)) {
    schedule.order["clamps_rows"] = "false";
  }
  return schedule;
}

}  // namespace frit::cpu
