#include <algorithm>
#include <bit>

#include "generators/fold.h"
#include "schedules/cuda/schedules.h"

namespace frit::cuda {
namespace {

using Halide::TailStrategy;

int threads_for(const Group &group) {
  const auto length = std::bit_ceil<unsigned>(at_most(group.operands[0].shape.back(), 1024));
  return std::max(static_cast<int>(length) / 4, warp_threads);
}

// Neighbouring threads take neighbouring elements, and stride along the row.
void stride_along_row(Halide::Stage stage, const Var &index, int threads) {
  const Var step;
  const Var thread;
  stage.split(index, step, thread, threads, TailStrategy::GuardWithIf);
  stage.reorder(step, thread).gpu_threads(thread);
}

void schedule_rows(Group &group) {
  const int threads = threads_for(group);
  const bool keeps_row = class_of(group.anchor.value().op) == OpClass::row;
  if (keeps_row) {
    stride_along_row(group.output, group.axes()[0], threads);
  }
  const Var row = fuse_loops(group.output, group.axes(keeps_row ? 1 : 0));
  group.output.gpu_blocks(row);

  // A row that is too long for shared memory is computed again for each pass.
  constexpr int64_t longest_kept = 4096;
  const int64_t longest = group.operands[0].shape.back().range().max;
  if (longest <= longest_kept) {
    for (Func func : group.funcs("row")) {
      func.compute_at(group.output, row).bound_storage(func.args()[0], at_most(longest, longest));
      stride_along_row(func, func.args()[0], threads);
    }
  }
  for (const char *role : {"partial", "gathered"}) {
    for (Func func : group.funcs(role)) {
      const Var lane = func.args()[0];
      func.compute_at(group.output, row).gpu_threads(lane);
      func.update().gpu_threads(lane);
    }
  }
  for (Func total : group.funcs("total")) {
    total.compute_at(group.output, row).update().unroll(total.rvars()[0]);
  }
  for (Func statistic : group.funcs("statistic")) {
    statistic.compute_at(group.output, row);
  }
}

}  // namespace

Schedule rows(const Group &group) {
  return {.order = {{"lanes", std::to_string(threads_for(group))}}, .apply = schedule_rows};
}

}  // namespace frit::cuda
