#include "generators/fold.h"
#include "schedules/cpu/reduction/choose.h"
#include "schedules/loops/cpu.h"

namespace frit::cpu {
namespace {

using Halide::TailStrategy;

void schedule_folds(const Group &group, const Halide::LoopLevel &row, int together) {
  const int lanes = std::min(group.tiling<RowTiling>().lanes, vector_lanes(group.target));
  const Dim &length = group.operands[0].shape.back();
  const int most_steps = group.operands[0].address ? 12 : 4;  // unrolled, each with its prologue
  for (Func partial : group.funcs("partial")) {
    const Var lane = partial.args()[0];
    partial.compute_at(row).vectorize(lane, lanes).unroll(lane);
    for (int update = 0; update < partial.num_update_definitions(); ++update) {
      const RVar step = partial.rvars(update)[0];
      partial.update(update).reorder(lane, step).vectorize(lane, lanes).unroll(lane);
      // Only the last of a short row's steps then has a mask.
      if (length.constant() && always_at_most(length, most_steps * lanes)) {
        partial.update(update).unroll(step);
      }
    }
  }
  for (Func gathered : group.funcs("gathered")) {
    const Var lane = gathered.args()[0];
    gathered.compute_at(row).vectorize(lane);
    gathered.update().vectorize(lane).unroll(gathered.rvars()[0]);
  }
  // With their tests for NaN, the last steps of a maximum take longer than the rest of a short row.
  const bool ends_across = together == gathered_lanes && lanes > 1 && group.has(Op::reduce) &&
                           group.anchor.value().text("combine") != "add";
  for (const char *role : {"total", "statistic"}) {
    for (Func func : group.funcs(role)) {
      func.compute_at(row);
      if (func.has_update_definition() && lanes > 1) {
        func.update().unroll(func.rvars()[0]);
      }
      if (ends_across) {
        func.vectorize(func.args()[0], together, TailStrategy::GuardWithIf);
        func.update().vectorize(func.args()[0], together, TailStrategy::GuardWithIf);
      }
    }
  }
}

// Of `steps` in all, `usual` unless that would leave threads idle.
int64_t steps_a_task(const Dim &steps, int64_t usual) {
  const int64_t count = steps.constant().value_or(0);
  if (count <= usual || usual == 0) {
    return usual;
  }
  return pieces_a_task({.count = count,
                        .sets = 1,
                        .least = (usual + 3) / 4,
                        .most = usual,
                        .overhead = static_cast<double>(usual) / 8});
}

// Short rows go through each pass together, as the last steps of a fold wait for one another. Whole
// groups have buffers of a fixed size, and share out evenly.
int rows_together(const Dim &rows, int length) {
  const int most = at_most(rows, std::min(2048 / length, 8));
  for (int count = most; 2 * count > most; --count) {
    if (always_divides(count, rows)) {
      return count;
    }
  }
  return most;
}

void schedule_rows(Group &group) {
  const Operand &operand = group.operands[0];
  const int lanes = vector_lanes(group.target);
  const bool keeps_row = class_of(group.anchor.value().op) == OpClass::row;
  const int length = at_most(operand.shape.back(), task_elements);
  std::vector<Var> rows = group.axes(keeps_row ? 1 : 0);
  int together = 1;
  if (!rows.empty()) {
    together = rows_together(group.extents[keeps_row ? 1 : 0], length);
    const Var inner;
    group.output.split(rows[0], rows[0], inner, together, TailStrategy::GuardWithIf);
    group.output.never_partition(inner);
  }
  const Dim count =
      element_count({group.extents.begin() + (keeps_row ? 1 : 0), group.extents.end()});
  const Var row =
      parallelize(group.output, rows,
                  steps_a_task(ceil_divide(count, together), task_elements / length / together));
  if (keeps_row) {
    group.output.vectorize(group.axes()[0], epilogue_lanes(group, lanes, group.extents[0]),
                           TailStrategy::GuardWithIf);
  }

  std::vector<Func> kept = group.funcs("row");
  if (!kept.empty() && operand.is_dense(static_cast<int>(operand.shape.size()) - 1, lanes)) {
    kept.erase(kept.begin());  // it is in memory as it stands
  }
  for (Func func : kept) {
    func.compute_at(group.output, row).align_storage(func.args()[0], lanes);
    func.vectorize(func.args()[0], lanes_along(group, operand.shape.back()),
                   TailStrategy::GuardWithIf);
  }
  schedule_folds(group, {group.output, row}, together);
}

// A block of rows goes through all its passes in L1.
void schedule_across(Group &group) {
  const auto &tiling = group.tiling<RowTiling>();
  std::vector<Var> rows = group.axes(1);
  const Var inner;
  group.output.split(rows[0], rows[0], inner, tiling.block, TailStrategy::GuardWithIf);
  if (tiling.turned > 0) {
    const Var vector;
    const Var index = group.axes()[0];
    group.output.split(index, vector, index, vector_lanes(group.target), TailStrategy::GuardWithIf);
    group.output.vectorize(index).unroll(vector);
  } else {
    group.output.reorder(inner, group.axes()[0]).vectorize(inner, tiling.lanes);
  }
  group.output.never_partition_all();
  const Var block = parallelize(
      group.output, rows, task_elements / tiling.block / at_most(group.extents[0], task_elements));
  const auto place = [&](Func func, const Var &across) {
    func.compute_at(group.output, block).bound_extent(across, tiling.block);
    const int vectors = tiling.block % (2 * tiling.lanes) == 0 ? 2 : 1;
    func.vectorize(across, vectors * tiling.lanes).never_partition_all();
  };
  const auto transpose = [&](const Func &func, size_t from, std::array<int, 2> tile) {
    const std::vector<Var> axes = func.args();
    transposed_in_registers(func, axes[from], axes[1 - from], tile)
        .compute_at(group.output, block)
        .bound(axes[0], 0, at_most(group.extents[0], task_elements))
        .bound_extent(axes[1], tiling.block);
  };
  // The first are the operands.
  size_t to_transpose = tiling.turned > 0 ? group.operands.size() : 0;
  for (Func row : group.funcs("row")) {
    const std::vector<Var> axes = row.args();
    if (to_transpose > 0) {
      transpose(row, 0, {tiling.lanes, tiling.turned});
      --to_transpose;
    } else {
      place(row.reorder_storage(axes[1], axes[0]).reorder(axes[1], axes[0]), axes[1]);
    }
  }
  if (tiling.turned > 0) {
    transpose(group.func("finished"), 1, {tiling.turned, tiling.lanes});
  }
  for (const Func &statistic : group.funcs("statistic")) {
    place(statistic, statistic.args()[0]);
  }
  for (Func total : group.funcs("total")) {
    const Var across = total.args()[0];
    place(total, across);
    total.update().reorder(across, total.rvars()[0]).vectorize(across, tiling.lanes);
    total.update().never_partition_all();
  }
}

// Of what outgrows the cache, a row at a time is added to sums in L1, so that memory is read in
// order. Otherwise a vector of sums stays in registers.
void schedule_columns(Group &group) {
  const int lanes = element_lanes(group);
  const int length = at_most(group.operands[0].shape.back(), task_elements);
  const int block = group.tiling<RowTiling>().block;
  if (block == 0) {
    vectorize_elements(group, lanes, length);
    return;
  }
  std::vector<Var> loops = group.axes();
  const Var column;
  group.output.split(loops[0], loops[0], column, block, TailStrategy::GuardWithIf);
  group.output.vectorize(column, lanes, TailStrategy::GuardWithIf).never_partition_all();
  const Var step = parallelize(group.output, loops, task_elements / block / length);
  for (Func total : group.funcs("total")) {
    const Var across = total.args()[0];
    total.compute_at(group.output, step).align_storage(across, lanes);
    total.vectorize(across, lanes, TailStrategy::GuardWithIf);
    total.update().reorder(across, total.rvars()[0]);
    total.update().vectorize(across, lanes, TailStrategy::GuardWithIf);
  }
}

}  // namespace

Schedule reduction_schedule(const Group &group) {
  const auto &tiling = group.tiling<RowTiling>();
  if (tiling.is_across && group.has(Op::reduce)) {
    return {.apply = schedule_columns};
  }
  if (tiling.is_across) {
    const int next =
        tiling.block * (tiling.turned > 0 ? at_most(group.extents[0], task_elements) : 1);
    return {.apply = schedule_across,
            .prefetch_distance = outgrows_cache(group, group.operands[0].shape) ? next : 0};
  }
  const bool has_bursts =
      group.has(Op::reduce) && always_at_most(group.operands[0].shape.back(), 1024);
  return {.order = {{"lanes", std::to_string(tiling.lanes)}},
          .apply = schedule_rows,
          .prefetch_distance = has_bursts ? burst_prefetch_distance(group) : 0};
}

}  // namespace frit::cpu
