#include "schedules/loops/cpu.h"

namespace frit::cpu {
namespace {

void schedule_sorting(Group &group) {
  // The network passes over a row of a few hundred elements about this many times.
  constexpr int64_t passes = 32;
  const int64_t rows = task_elements / passes / at_most(group.extents[0], task_elements);
  const Var row = parallelize(group.output, group.axes(1), rows);
  for (Func words : group.funcs("words")) {
    words.compute_at(group.output, row).update().unscheduled();
    group.func("network").compute_at(words, words.rvars()[1]);
  }
}

}  // namespace

Schedule sort_schedule(const Group & /*group*/) {
  return {.apply = schedule_sorting};
}

}  // namespace frit::cpu
