#include "schedules/cpu/schedules.h"

namespace frit::cpu {
namespace {

void schedule_sorting(Group &group) {
  // The network passes over a row of a few hundred elements about this many times.
  constexpr int64_t passes = 32;
  const int64_t rows = task_elements / passes / at_most(group.extents[0], task_elements);
  parallelize(group.output.update(), group.axes(1), rows);
  group.func("network").compute_at(group.output, group.output.rvars()[1]);
}

}  // namespace

Schedule sorting() {
  return {.apply = schedule_sorting};
}

}  // namespace frit::cpu
