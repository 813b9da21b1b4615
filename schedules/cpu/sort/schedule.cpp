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

}  // namespace

Schedule sort_schedule(const Group &group) {
  const int bits = group.tiling<SortTiling>().digit_bits;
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
