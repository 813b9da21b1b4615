#include "schedules/cuda/schedules.h"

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

  Func sum = group.func("sum");
  const Var sum_column = sum.args()[0];
  const Var sum_row = sum.args()[1];
  const RVar k = sum.rvars()[0];
  sum.compute_at(group.output, thread_column).align_bounds(sum_column, columns);
  sum.bound_extent(sum_column, columns).bound_extent(sum_row, rows).unroll(sum_row);
  sum.update().reorder(sum_column, sum_row, k).unroll(sum_row);
  if (columns > 1) {
    group.output.vectorize(column);
    sum.vectorize(sum_column).update().vectorize(sum_column);
  }

  // A few steps of the depth at a time, so that the left operand is loaded in vectors too.
  if (const int steps = vector_length(depth_run(group), 4); steps > 1) {
    const RVar outer;
    const RVar inner;
    sum.update().split(k, outer, inner, steps).unroll(inner);
    // Unrolled further, so that many loads are in flight before the first is needed.
    const RVar batch;
    sum.update()
        .split(outer, batch, outer, vector_length(depth_run(group), 32) / steps)
        .unroll(outer);
    Func left = group.func("left");
    left.compute_at(sum, outer).vectorize(left.args()[0], steps).unroll(left.args()[1]);
  }
}

}  // namespace

std::optional<ElementType> tensor_core_operands(const Group &group) {
  const ElementType type = group.anchor.value().type;
  if (is_half(type)) {
    return type;
  }
  if (type == ElementType::f32 && group.target.precision != Precision::f32) {
    return stored_type(group.target.precision);
  }
  return std::nullopt;
}

Schedule matrix_product(const Group &group) {
  const auto operands = tensor_core_operands(group);
  if (!operands) {
    return {.apply = schedule_register_tiles};
  }
  // A stage holds 128 bytes of each row.
  TensorCoreTemplate tiles{.operands = *operands, .depth = 128 / bytes_of(*operands), .stages = 3};
  const Shape &shape = group.anchor.value().shape;
  if (fewest_tiles(shape, 128, 128) >= blocks_to_fill_card && shape.back().range().min >= 128) {
    tiles.rows = tiles.columns = 128;
    tiles.warp_rows = 64;
    tiles.warp_columns = 32;
    tiles.stages = 2;
  } else {
    tiles.rows = fewest_tiles(shape, 64, 64) >= blocks_to_fill_card ? 64 : 32;
    tiles.columns = 64;
    tiles.warp_rows = tiles.rows / 2;
    tiles.warp_columns = 32;
    tiles.stages = 4;
  }
  return {.tensor_cores = tiles};
}

}  // namespace frit::cuda
