#include <algorithm>

#include "schedules/cuda/reduction/choose.h"
#include "schedules/loops/cuda.h"

namespace frit::cuda {
namespace {

using Halide::MemoryType;
using Halide::TailStrategy;
using Halide::VarOrRVar;

// The one Func that a fold reads.
Func terms_of(const Func &partial) {
  auto called = Halide::Internal::find_direct_calls(partial.function());
  called.erase(partial.name());
  return Func(called.begin()->second);
}

// Every stage is computed for a block's whole tile of rows, by the same threads.
class RowBlock {
 public:
  explicit RowBlock(const Group &group)
      : group_(group),
        tiling_(group.tiling<RowTiling>()),
        keeps_row_(class_of(group.anchor.value().op) == OpClass::row) {}

  void apply() {
    share_out();
    const bool has_kept_rows = keep_rows();
    // Of a product on the way in. Unrolled, its loads are all in flight at once.
    for (Func sum : group_.funcs("sum")) {
      sum.update().unroll(sum.rvars()[0]);
    }
    for (Func partial : group_.funcs("partial")) {
      in_each_thread(partial, tiling_.lanes).store_in(MemoryType::Register);
      const std::vector<RVar> steps = partial.rvars(0);
      RVar step = steps[1];
      if (!tiling_.is_unrolled) {
        step = RVar();
        partial.update(0).split(steps[1], RVar(), step, 4, TailStrategy::GuardWithIf);
      }
      partial.update(0).unroll(steps[0]).unroll(step);
      if (tiling_.run > 1 && !has_kept_rows) {
        Func terms = terms_of(partial).compute_at(partial, step);
        terms.bound_extent(terms.args()[0], tiling_.run).vectorize(terms.args()[0]);
      }
      partial.update(0).never_partition_all();
      if (partial.num_update_definitions() > 1) {
        partial.update(1).unroll(partial.rvars(1)[0]);
      }
    }
    for (Func gathered : group_.funcs("gathered")) {
      in_each_thread(gathered, tiling_.lanes);
      if (tiling_.is_across) {
        gathered.reorder_storage(gathered.args()[1], gathered.args()[0]);
      }
    }
    // Only the first of a row's threads stores a reduction's result.
    const bool is_only_stored =
        !keeps_row_ && tiling_.has_tile && group_.funcs("total").size() == 1;
    // With no shuffles, each of many lanes would add up the results of all.
    const bool is_handed_on = !is_only_stored && tiling_.is_across && tiling_.lanes >= 16;
    for (Func total : group_.funcs("total")) {
      if (is_handed_on) {
        Func shared = in_each_thread(total.in(), 1);
        shared.reorder_storage(shared.args()[1], shared.args()[0]);
      }
      in_each_thread(total, is_only_stored || is_handed_on ? 1 : tiling_.lanes)
          .store_in(MemoryType::Register)
          .update()
          .unroll(total.rvars()[0]);
    }
  }

 private:
  // Gives a stage the block's threads: `lane` along a row, and the first two of `rows` across
  // them. Each runs the `serial` loops.
  void place(Halide::Stage stage, std::vector<VarOrRVar> serial, const Var &lane,
             const std::vector<Var> &rows, const Var &vector) const {
    std::vector<Var> threads = {lane};
    if (tiling_.has_tile) {
      threads = {lane, rows[0], rows[1]};
    }
    if (tiling_.is_across) {
      std::swap(threads[0], threads[1]);
    }
    if (tiling_.vector > 1) {
      serial.insert(serial.begin(), vector);
    }
    serial.insert(serial.end(), threads.begin(), threads.end());
    stage.reorder(serial).never_partition_all();
    for (const Var &thread : threads) {
      stage.gpu_threads(thread);
    }
  }

  Var vectorize_rows(Halide::Stage stage, const std::vector<Var> &rows) const {
    const Var vector;
    if (tiling_.vector > 1) {
      stage.split(rows[0], rows[0], vector, tiling_.vector, TailStrategy::RoundUp)
          .vectorize(vector);
    }
    return vector;
  }

  // Neighbouring lanes take neighbouring runs of a row, and stride along it. Returns their loop,
  // and adds a lane's own loops to `serial`.
  Var stride_along(Func func, const Var &index, std::vector<VarOrRVar> &serial) const {
    const Var within;
    const Var step;
    const Var lane;
    if (tiling_.run > 1) {
      func.split(index, index, within, tiling_.run, TailStrategy::RoundUp).vectorize(within);
      serial.emplace_back(within);
    }
    func.split(index, step, lane, tiling_.lanes, TailStrategy::GuardWithIf);
    if (tiling_.is_unrolled) {
      func.unroll(step);
    }
    serial.emplace_back(step);
    return lane;
  }

  void share_out() {
    Func output = group_.output;
    const std::vector<Var> rows = group_.axes(keeps_row_ ? 1 : 0);
    std::vector<VarOrRVar> serial;
    Var lane = keeps_row_ ? stride_along(output, group_.axes()[0], serial) : Var();
    if (tiling_.has_tile) {
      const Var vector = vectorize_rows(output, rows);
      const std::vector<Var> inner(2);
      output.split(rows[0], rows[0], inner[0], tiling_.tile[0], TailStrategy::GuardWithIf);
      output.split(rows[1], rows[1], inner[1], tiling_.tile[1], TailStrategy::GuardWithIf);
      if (!keeps_row_) {
        output.split(inner[0], inner[0], lane, 1);
      }
      output.reorder(inner[0], inner[1], rows[0], rows[1]);
      place(output, serial, lane, inner, vector);
    } else if (keeps_row_) {
      place(output, serial, lane, {}, {});
    }
    const Var block = fuse_loops(output, rows);
    output.gpu_blocks(block).never_partition_all();
    level_ = Halide::LoopLevel(output, block);
  }

  // The axes of an inner Func after its first, bounded to the block's tile.
  std::vector<Var> tile_of(Func func) const {
    const std::vector<Var> axes = func.args();
    if (tiling_.has_tile) {
      func.bound_extent(axes[1], tiling_.tile[0] * tiling_.vector);
      func.bound_extent(axes[2], tiling_.tile[1]);
    }
    return {axes.begin() + 1, axes.end()};
  }

  Func in_each_thread(Func func, int lanes) const {
    const Var lane = func.args()[0];
    const std::vector<Var> rows = tile_of(func);
    func.compute_at(level_).bound(lane, 0, lanes);
    place(func, {}, lane, rows, vectorize_rows(func, rows));
    for (int update = 0; update < func.num_update_definitions(); ++update) {
      const std::vector<RVar> steps = func.rvars(update);
      place(func.update(update), {steps.begin(), steps.end()}, lane, rows,
            vectorize_rows(func.update(update), rows));
    }
    return func;
  }

  // Frit's own layers read an element only in the thread that made it. A row that is too long for
  // registers and for shared memory is computed again for each pass.
  bool keep_rows() const {
    const int64_t longest = group_.operands[0].shape.back().range().max;
    if (!tiling_.is_unrolled && (longest > 4096 || tiling_.is_across)) {
      return false;
    }
    std::vector<Func> kept = group_.funcs("row");
    for (const auto &[func, address] : group_.loads) {
      if (tiling_.keeps_loads && address.uses_axis(func.dimensions() - 1)) {
        kept.push_back(func);
      }
    }
    for (Func row : kept) {
      const Var index = row.args()[0];
      const std::vector<Var> rows = tile_of(row);
      row.compute_at(level_).bound_storage(index, at_most(longest, longest));
      if (tiling_.is_unrolled) {
        row.store_in(MemoryType::Register).bound(index, 0, static_cast<int>(longest));
      }
      std::vector<VarOrRVar> serial;
      const Var lane = stride_along(row, index, serial);
      place(row, serial, lane, rows, vectorize_rows(row, rows));
    }
    return !kept.empty();
  }

  const Group &group_;
  const RowTiling &tiling_;
  bool keeps_row_;
  Halide::LoopLevel level_;
};

}  // namespace

Schedule reduction_schedule(const Group &group) {
  const auto &tiling = group.tiling<RowTiling>();
  const int warp = tiling.is_across ? 1 : std::min(tiling.lanes, warp_threads);
  return {.order = {{"lanes", std::to_string(tiling.lanes)},
                    {"run", std::to_string(tiling.run)},
                    {"subgroup", std::to_string(warp)}},
          .apply = [](const Group &scheduled) { RowBlock(scheduled).apply(); },
          .has_block_registers = true,
          .registers = tiling.registers};
}

}  // namespace frit::cuda
