#include "schedules/cuda/attention/schedule_gradient.h"
#include "schedules/cuda/mma/tensor_cores.h"
#include "schedules/loops/cuda.h"

namespace frit::cuda {
namespace {

using Halide::TailStrategy;

constexpr int block_queries = 16;
constexpr int block_keys = 32;
constexpr int thread_rows = 16;

// A thread column for each element of the first axis, and thread rows that stride along the second.
void spread(Halide::Stage stage, const Var &first, const Var &second) {
  const Var step;
  const Var thread;
  stage.split(second, step, thread, thread_rows, TailStrategy::GuardWithIf);
  stage.reorder(step, first, thread).gpu_threads(first, thread);
}

void schedule_shared_blocks(Group &group) {
  const Var d = group.axes()[0];
  const Var query = group.axes()[1];
  std::vector<Var> strips = group.axes(2);
  strips.insert(strips.begin(), Var());
  group.output.split(query, strips[0], query, block_queries, TailStrategy::GuardWithIf);
  const Var step;
  group.output.split(d, step, d, thread_rows, TailStrategy::GuardWithIf).reorder(step, d, query);
  const Var block = fuse_loops(group.output, strips);
  group.output.gpu_threads(d, query).gpu_blocks(block);

  Func merged = group.func("merged");
  const RVar key_block = merged.rvars()[0];
  merged.update().reorder(merged.args()[0], merged.args()[1], key_block);
  spread(merged.update(), merged.args()[0], merged.args()[1]);
  merged.compute_at(group.output, block).bound_extent(merged.args()[0], block_queries);
  spread(merged, merged.args()[0], merged.args()[1]);
  // The queries are staged again for each block. Halide reuses shared memory after its last read in
  // the text, even when a loop comes round to read it again.
  for (Func func : {group.func("queries"), group.func("scores"), group.func("weights")}) {
    func.compute_at(merged, key_block);
    spread(func, func.args()[0], func.args()[1]);
  }
  for (Func func : {group.func("peak"), group.func("block_total")}) {
    func.compute_at(merged, key_block).gpu_threads(func.args()[0]);
    func.update().gpu_threads(func.args()[0]);
  }
}

}  // namespace

Schedule attention_schedule(const Group &group) {
  const auto &templates = group.tiling<Templates>();
  if (!group.has(Op::attention)) {
    return templates.empty() ? attention_gradient() : Schedule{.tensor_cores = templates};
  }
  Schedule schedule{.order = {{"key_block", std::to_string(block_keys)}},
                    .tensor_cores = templates};
  if (templates.empty()) {
    schedule.apply = schedule_shared_blocks;
  }
  return schedule;
}

}  // namespace frit::cuda
