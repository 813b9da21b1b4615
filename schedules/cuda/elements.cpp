#include "generators/fold.h"
#include "schedules/cuda/schedules.h"
#include "schedules/cuda/tensor_cores.h"

namespace frit::cuda {
namespace {

using Halide::TailStrategy;

constexpr int block_threads = 128;
// Of threads: enough to fill a large card.
constexpr int64_t plenty = 1 << 18;

// Gives the loop over a block's threads.
Var spread_over_threads(Halide::Stage stage, const std::vector<Var> &loops) {
  const Var thread;
  stage.gpu_tile(fuse_loops(stage, loops), Var(), thread, block_threads, TailStrategy::GuardWithIf);
  return thread;
}

// A block takes a part of one row, and a thread every 128th element of that, as one vector.
void stride_along_rows(Func output, std::vector<Var> loops, int steps) {
  const Var step;
  const Var thread;
  output.split(loops[0], loops[0], thread, steps * block_threads, TailStrategy::GuardWithIf);
  output.split(thread, step, thread, block_threads).reorder(step, thread);
  output.vectorize(step).gpu_threads(thread).gpu_blocks(fuse_loops(output, loops));
  output.never_partition_all();
}

// Reductions have few results and much work for each, so they take all the threads they can.
void schedule_columns(Group &group) {
  constexpr int loads_in_flight = 16;
  const Dim &length = group.operands[0].shape.back();
  if (const int run = vector_length(length, loads_in_flight); run == loads_in_flight) {
    Func total = group.func("total");
    total.update().unroll(total.rvars()[0], run);
  }
  const std::vector<Var> loops = group.axes();
  if (!loops.empty() && typical(element_count(group.extents)) >= plenty / 4 &&
      always_divides(2, group.extents[0])) {
    group.output.vectorize(loops[0], 2, TailStrategy::RoundUp);
  }
  spread_over_threads(group.output, loops);
}

void schedule_short_rows(Group &group) {
  const Var thread = spread_over_threads(group.output, group.axes());
  for (const char *role : {"partial", "gathered"}) {
    Func func = group.func(role).compute_at(group.output, thread);
    func.vectorize(func.args()[0]).update().vectorize(func.args()[0]).unroll(func.rvars()[0]);
  }
  Func total = group.func("total").compute_at(group.output, thread);
  total.update().unroll(total.rvars()[0]);
}

// Memory stays busy only if each thread has 16 bytes on their way. Where rows are too odd for such
// vectors, a thread takes several single elements.
void schedule_elements(Group &group) {
  const std::vector<Var> loops = group.axes();
  const int widest = 16 / std::max(group.output.types()[0].bytes(), 2);
  const int length = loops.empty() ? 1 : vector_length(group.extents[0], widest);
  if (length == 1 && !group.anchor && !loops.empty() &&
      (group.is_listed || (typical(element_count(group.extents)) >= plenty * widest &&
                           typical(group.extents[0]) >= 4 * widest * block_threads))) {
    stride_along_rows(group.output, loops, widest);
    return;
  }
  if (length > 1) {
    group.output.vectorize(loops[0], length, TailStrategy::RoundUp);
  }
  spread_over_threads(group.output, loops);
}

// A thread an update, or a vector of those that have one index.
void schedule_unordered(Group &group) {
  const int axis = sequential_loop(group);
  const std::vector<Var> axes = group.axes();
  std::vector<Halide::VarOrRVar> loops(axes.begin(), axes.end());
  loops[axis] = group.output.rvars()[0];
  Halide::Stage stage = group.output.update().allow_race_conditions().reorder(loops);
  const std::optional<Dim> &index = group.operands[1].main_address;
  const int length = vector_length(group.extents[0], 16 / std::max(group.output.type().bytes(), 2));
  if (axis > 0 && length > 1 && !(index && index->uses_axis(group.anchor->rank() - 1))) {
    stage.vectorize(axes[0], length, TailStrategy::GuardWithIf);
  }
  Halide::VarOrRVar fused = loops[0];
  for (size_t next = 1; next < loops.size(); ++next) {
    const bool has_updates = fused.is_rvar || loops[next].is_rvar;
    const auto both = has_updates ? Halide::VarOrRVar(RVar()) : Halide::VarOrRVar(Var());
    stage.fuse(fused, loops[next], both);
    fused = both;
  }
  stage.gpu_tile(fused, RVar(), RVar(), block_threads, TailStrategy::GuardWithIf);
}

void schedule_sequential(Group &group) {
  if (group.anchor.value().attributes.contains("unordered")) {
    schedule_unordered(group);
    return;
  }
  std::vector<Var> lines = group.axes();
  lines.erase(lines.begin() + sequential_loop(group));
  spread_over_threads(group.output.update(), lines);
}

}  // namespace

Schedule elements(const Group &group) {
  const bool is_reduction = group.anchor && group.anchor->op == Op::reduce;
  Schedule schedule{.apply = is_reduction ? schedule_columns : schedule_elements};
  // Halide cannot tell that a thread needs just one pixel of a line, and would compute them all.
  if (group.anchor && group.anchor->op == Op::convolution) {
    schedule.order["by_lines"] = "false";
  }
  return schedule;
}

std::optional<Schedule> short_rows(const Group &group) {
  const int64_t length = group.operands[0].shape.back().constant().value_or(0);
  if (group.anchor.value().op != Op::reduce || length == 0 || length > 128 ||
      length % gathered_lanes != 0 || typical(element_count(group.extents)) < plenty / 16) {
    return std::nullopt;
  }
  return Schedule{.order = {{"lanes", std::to_string(gathered_lanes)}},
                  .apply = schedule_short_rows};
}

Schedule sequential() {
  return {.apply = schedule_sequential};
}

int vector_length(const Dim &extent, int limit) {
  int length = limit;
  while (length > 1 && !always_divides(length, extent)) {
    length /= 2;
  }
  return length;
}

}  // namespace frit::cuda
