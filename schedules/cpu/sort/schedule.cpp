#include <bit>

#include "schedules/cpu/sort/choose.h"
#include "schedules/loops/cpu.h"

namespace frit::cpu {
namespace {

Var share_rows(const Group &group) {
  // Either sort passes over a row of a few hundred elements about this many times.
  constexpr int64_t passes = 32;
  const int64_t rows = task_elements / passes / at_most(group.extents[0], task_elements);
  return parallelize(group.output, group.axes(1), rows);
}

void schedule_network(Group &group) {
  const Var row = share_rows(group);
  for (Func words : group.funcs("words")) {
    words.compute_at(group.output, row).update(0).unscheduled();
    words.update(1).unscheduled();
  }
}

void schedule_across(Group &group) {
  const int lanes = group.tiling<SortTiling>().lanes;
  std::vector<Var> rows = group.axes(1);
  group.output.split(rows[0], rows[0], Var(), lanes, Halide::TailStrategy::GuardWithIf)
      .never_partition_all();
  const Var block = parallelize(group.output, rows,
                                task_elements / lanes / at_most(group.extents[0], task_elements));
  for (Func words : group.funcs("words")) {
    const Var row = words.args()[2];
    words.compute_at(group.output, block)
        .bound_extent(row, lanes)
        .reorder_storage(row, words.args()[0], words.args()[1]);
    words.reorder(row, words.args()[0]).vectorize(row).never_partition_all();
    for (int update = 0; update < 2; ++update) {
      const std::vector<RVar> steps = words.rvars(update);
      std::vector<Halide::VarOrRVar> order = {row};
      order.insert(order.end(), steps.begin(), steps.end());
      words.update(update).reorder(order).vectorize(row);
    }
  }
}

void schedule_passes(Group &group) {
  const Var row = share_rows(group);
  for (const char *role : {"keyed", "counts", "words"}) {
    for (Func func : group.funcs(role)) {
      func.compute_at(group.output, row);
      func.vectorize(func.args()[0], vector_lanes(group.target), Halide::TailStrategy::GuardWithIf);
      for (int update = 0; update < func.num_update_definitions(); ++update) {
        func.update(update).unscheduled();
      }
    }
  }
}

void schedule_counts(Group &group) {
  const Var row = parallelize(group.output, group.axes(1), 1);
  group.func("tally").compute_at(group.output, row).update().unscheduled();
}

}  // namespace

Schedule sort_schedule(const Group &group) {
  if (group.has(Op::cumcount)) {
    return {.apply = schedule_counts};
  }
  const int bits = group.tiling<SortTiling>().digit_bits;
  if (group.tiling<SortTiling>().lanes > 1) {
    const int run = at_most(group.extents[0], 8);
    return {.order = {{"run", std::to_string(std::max(std::bit_floor<unsigned>(run), 2U))}},
            .apply = schedule_across};
  }
  if (bits == 0) {
    const bool has_wide_keys =
        bytes_of(group.operands[0].type) == 8 || always_at_most(group.extents[0], 2);
    return {.order = {{"run", has_wide_keys ? "2" : "4"}}, .apply = schedule_network};
  }
  return {.order = {{"digit_bits", std::to_string(bits)}},
          .apply = schedule_passes,
          .generator = "radix_argsort"};
}

}  // namespace frit::cpu
