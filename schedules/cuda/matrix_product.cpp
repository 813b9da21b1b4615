#include "schedules/cuda/schedules.h"
#include "schedules/cuda/sources.h"
#include "schedules/cuda/tensor_cores.h"

namespace frit::cuda {
namespace {

using Halide::TailStrategy;

// About as many blocks as a large card runs at once. Below it, smaller tiles finish sooner.
constexpr int64_t blocks_to_fill_card = 128;

// How many tiles the product has when its symbols are small, which is when latency matters.
int64_t fewest_tiles(const Shape &shape, int rows, int columns) {
  const Dim tiles = ceil_divide(shape.back(), columns) *
                    ceil_divide(element_count({shape.begin(), shape.end() - 1}), rows);
  return tiles.range().min;
}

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
    left.compute_at(sum, outer).vectorize(left.args()[0], steps).unroll(left.args()[1]);
  }
}

void schedule_register_tiles(Group &group) {
  const Var column = group.axes()[0];
  const Var row = group.axes()[1];
  const int columns = vector_length(group.extents[0], 4);
  const bool is_large = fewest_tiles(group.anchor.value().shape, 32, 64) >= blocks_to_fill_card;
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

// The length of equal shares of the depth, if the product has too few tiles to fill the card.
std::optional<int> share_length(const Group &group) {
  const auto depth = group.operands[1].shape.rbegin()[1].constant();
  const int64_t most_tiles = count_strips(group, 32).range().max;
  if (!depth || *depth < 32 || most_tiles >= blocks_to_fill_card ||
      most_tiles * ceil_divide(group.extents[0], 64).range().min >= blocks_to_fill_card) {
    return std::nullopt;
  }
  const int64_t units = *depth / vector_length(depth_run(group), 4);
  int64_t shares = std::min<int64_t>(units, 32);
  while (units % shares != 0) {
    --shares;
  }
  return shares < 4 ? std::nullopt : std::optional(static_cast<int>(*depth / shares));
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
  accumulate_in_registers(group, columns, rows, share_length(group).value());
}

TensorCoreTemplate mma_product(const Group &group, ElementType operands) {
  const Shape &shape = group.anchor.value().shape;
  const bool is_large =
      fewest_tiles(shape, 128, 128) >= blocks_to_fill_card && shape.back().range().min >= 128;
  const int rows = is_large ? 128 : fewest_tiles(shape, 64, 64) >= blocks_to_fill_card ? 64 : 32;
  const int columns = is_large ? 128 : 64;
  const int stages = is_large ? 2 : 4;
  constexpr int stage_row_bytes = 128;

  TensorCoreTemplate tiles = template_for(group, "MatrixProduct", operands);
  tiles.sources = {mma_source, matrix_product_source};
  tiles.constants = {{"tile_rows", rows},
                     {"tile_columns", columns},
                     {"tile_depth", stage_row_bytes / bytes_of(operands)},
                     {"warp_rows", rows / 2},
                     {"warp_columns", 32},
                     {"stages", stages}};
  const int lanes = vector_length(depth_run(group), 16 / bytes_of(operands));
  tiles.copied = {{"left", lanes}, {"right", lanes}};
  tiles.grid = {.blocks = ceil_divide(group.extents[0], columns) * count_strips(group, rows),
                .threads = {2 * columns / 32 * warp_threads, 1, 1},
                .shared_bytes = std::max(stages * operand_bytes(rows + columns, stage_row_bytes),
                                         result_bytes(rows, columns))};
  return tiles;
}

}  // namespace

Schedule matrix_product(const Group &group) {
  const auto operands = tensor_core_operands(group.anchor.value().type, group.target);
  if (!operands) {
    if (const auto length = share_length(group)) {
      return {.order = {{"depth_block", std::to_string(*length)}}, .apply = schedule_shared_depth};
    }
    return {.apply = schedule_register_tiles};
  }
  std::vector<TensorCoreTemplate> templates = few_rows(group, *operands);
  // No other template takes a norm or a twin.
  if (group.anchor.value().attributes.contains("epsilon") || group.operands.size() > 2) {
    const bool is_served = !templates.empty() && templates[0].grid.suits_every_call();
    return is_served ? Schedule{.tensor_cores = templates}
                     : Schedule{.apply = schedule_register_tiles};
  }
  std::ranges::move(hopper_product(group, *operands), std::back_inserter(templates));
  return {.tensor_cores =
              with_fallback(std::move(templates), [&] { return mma_product(group, *operands); })};
}

}  // namespace frit::cuda
