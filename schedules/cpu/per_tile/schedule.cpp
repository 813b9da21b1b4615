#include "schedules/schedule.h"

namespace frit::cpu {
namespace {

// Within a tile each stage keeps the loops that it has alone, and makes its whole band in turn.
void schedule_stages(Group &group) {
  for (Group &stage : group.stages) {
    const std::vector<Var> axes = stage.axes();
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      stage.output.bound(axes[axis], 0, at_most(stage.extents[axis], Range::unbounded));
    }
    stage.output.compute_root();
    schedule_of(stage).apply(stage);
  }
}

}  // namespace

Schedule per_tile_schedule(const Group & /*group*/) {
  return {.apply = schedule_stages};
}

}  // namespace frit::cpu
