#include <algorithm>
#include <bit>

#include "schedules/cuda/scan/choose.h"
#include "schedules/loops/cuda.h"

namespace frit::cuda {
namespace {

using Halide::MemoryType;
using Halide::TailStrategy;

// Splits off a thread's own run of the innermost loop, in vectors where the row allows.
void run_in_thread(const Group &group, int run, const Var &index) {
  Func output = group.output;
  const Var within;
  const bool is_whole = run > 1 && vector_length(group.extents[0], run) == run;
  output.split(index, index, within, run,
               is_whole ? TailStrategy::RoundUp : TailStrategy::GuardWithIf);
  is_whole &&std::has_single_bit<unsigned>(run) ? output.vectorize(within) : output.unroll(within);
}

Func running_in_registers(const Group &group, int run, int pieces) {
  Func running = group.func("running");
  const std::vector<Var> axes = running.args();
  running.bound(axes[0], 0, run).bound_extent(axes[1], pieces).store_in(MemoryType::Register);
  if (const int vector = vector_length(group.extents[0], run & -run); vector > 1) {
    running.vectorize(axes[0], vector, TailStrategy::RoundUp);
  }
  running.unroll(axes[0]);
  return running.never_partition_all();
}

void schedule_threads(Group &group) {
  const auto &tiling = group.tiling<ScanTiling>();
  std::vector<Var> loops = group.axes();
  run_in_thread(group, tiling.run, loops[0]);
  std::rotate(loops.begin(), loops.begin() + tiling.neighbours,
              loops.begin() + tiling.neighbours + 1);
  group.output.reorder({loops.begin(), loops.end()});
  const Var thread = spread_over_threads(group.output, loops);
  group.output.never_partition_all();
  Func running = running_in_registers(group, tiling.run, 1).compute_at(group.output, thread);
  running.update().unroll(running.rvars()[0]);
}

void schedule_blocks(Group &group) {
  const auto &tiling = group.tiling<ScanTiling>();
  const std::vector<Var> loops = group.axes();
  const Var thread;
  // Where a row is too odd for vectors, a thread that stored its own run would write parts of
  // sectors. So the results change hands in shared memory.
  const bool changes_hands = !always_divides(tiling.run, group.extents[0]);
  if (changes_hands) {
    const Var step;
    group.output.split(loops[0], loops[0], thread, tiling.lanes * tiling.run,
                       TailStrategy::GuardWithIf);
    group.output.split(thread, step, thread, tiling.lanes).reorder(step, thread).unroll(step);
  } else {
    run_in_thread(group, tiling.run, loops[0]);
    group.output.split(loops[0], loops[0], thread, tiling.lanes, TailStrategy::GuardWithIf);
  }
  const Var block = fuse_loops(group.output, loops);
  Var launched = block;
  if (tiling.rows > 1) {
    launched = Var();
    group.output.split(block, launched, block, tiling.rows, TailStrategy::GuardWithIf);
  }
  group.output.gpu_threads(thread).gpu_blocks(launched).never_partition_all();

  const auto in_each_thread = [&](Func func, const Var &piece) {
    func.compute_at(group.output, block).align_bounds(piece, tiling.lanes);
    func.bound_extent(piece, tiling.lanes).gpu_threads(piece);
    if (func.has_update_definition()) {
      func.update().gpu_threads(piece).unroll(func.rvars()[0]).never_partition_all();
    }
    return func;
  };
  Func running = running_in_registers(group, tiling.run, tiling.lanes);
  in_each_thread(running, running.args()[1]);
  if (changes_hands) {
    Func scanned = group.func("scanned").compute_at(group.output, block);
    const Var index = scanned.args()[0];
    const Var within;
    scanned.align_bounds(index, tiling.lanes * tiling.run)
        .bound_extent(index, tiling.lanes * tiling.run);
    scanned.split(index, index, within, tiling.run).vectorize(within).gpu_threads(index);
  }
  std::vector<Func> own = group.funcs("other");
  own.push_back(group.func("before"));
  for (const Func &func : own) {
    in_each_thread(func, func.args()[0]).store_in(MemoryType::Register);
  }
  for (const Func &gathered : group.funcs("gathered")) {
    in_each_thread(gathered, gathered.args()[0]);
  }
}

}  // namespace

Schedule scan_schedule(const Group &group) {
  const auto &tiling = group.tiling<ScanTiling>();
  return {.order = {{"lanes", std::to_string(tiling.lanes)},
                    {"run", std::to_string(tiling.run)},
                    {"subgroup", std::to_string(warp_threads)}},
          .apply = tiling.lanes == 1 ? schedule_threads : schedule_blocks,
          .has_block_registers = tiling.lanes > 1};
}

}  // namespace frit::cuda
