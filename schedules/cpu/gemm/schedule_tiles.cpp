#include "schedules/cpu/gemm/schedule_tiles.h"

namespace frit::cpu {

std::string marks_rows(const Group &group) {
  return group.target.as_cpp ? "false" : "true";
}

void unroll_tile(Halide::Stage stage, const Func &func, const Tile &tile) {
  stage.vectorize(func.args()[0], tile.lanes).unroll(func.args()[0]).unroll(func.args()[1]);
}

void schedule_sum(const Group &group, const Tile &tile, const Halide::LoopLevel &level,
                  const Dim &run, const Dim &depth) {
  Func sum = group.func("sum");
  const Var column = sum.args()[0];
  const Var row = sum.args()[1];
  const RVar k = sum.rvars()[0];
  sum.compute_at(level).align_bounds(column, tile.columns);
  sum.bound_extent(column, tile.columns).bound_extent(row, tile.rows);
  unroll_tile(sum, sum, tile);
  unroll_tile(sum.update().reorder(column, row, k), sum, tile);
  sum.update().never_partition_all();

  const bool is_short = run.constant() && run.range().max < 8;
  if (run != depth && run != 0) {
    const RVar tap;
    const int length = at_most(run, Range::unbounded);
    const int side = at_most(group.window.back(), Range::unbounded);
    const bool has_window_rows = always_divides(side, depth / run);
    // With a loop for each axis of the window, no address needs a division. Halide sees that only
    // if the outer one is split off first.
    if (has_window_rows) {
      const RVar window_row;
      sum.update().split(k, window_row, k, side * length).never_partition(window_row);
    }
    sum.update().split(k, tap, k, length).never_partition(tap);
    if (has_window_rows && is_short && side < 8) {
      sum.update().unroll(tap);
    }
  }
  // LLVM would regroup the unrolled steps of a sum of integers, and spill it for that.
  if (!sum.type().is_float()) {
    return;
  }
  if (is_short) {
    sum.update().unroll(k);
  } else if (always_divides(4, run)) {
    sum.update().unroll(k, 4);
  }
}

}  // namespace frit::cpu
