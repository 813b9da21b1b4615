#include <algorithm>

#include "schedules/cuda/schedules.h"
#include "schedules/cuda/tensor_cores.h"

namespace frit::cuda {
namespace {

using Halide::MemoryType;
using Halide::TailStrategy;

// Neighbouring threads take neighbouring runs of a row, and stride along it.
class RowBlock {
 public:
  explicit RowBlock(const Group &group)
      : length_(group.operands[0].shape.back()),
        run_(vector_length(length_, at_most(length_, 1024) > 128 ? 8 : 4)),
        is_users_(is_user_layer(group.anchor.value().op)) {
    // With few rows, time goes to waiting, and threads should be many. Else it goes to barriers.
    const Shape &shape = group.operands[0].shape;
    const int64_t rows = element_count({shape.begin(), shape.end() - 1}).range().min;
    const bool is_busy = rows > 512;
    const int share = group.parameter("share", {is_busy ? 32 : 8, 8, 16, 32, 64});
    threads_ = at_most(ceil_divide(length_, share * warp_threads), 16) * warp_threads;
    if (is_busy && is_unrolled() && class_of(group.anchor.value().op) == OpClass::row) {
      registers_ = tunable(group, "registers", registers_for(group, rows), {64, 96, 128, 255});
    }
  }

  int registers() const { return registers_; }

  std::map<std::string, std::string> order() const {
    // A user's fold may be over any extent.
    return {{"lanes", std::to_string(threads_)}, {"run", std::to_string(is_users_ ? 1 : run_)}};
  }

  void operator()(Group &group) const {
    const bool keeps_row = class_of(group.anchor.value().op) == OpClass::row;
    if (keeps_row) {
      stride_along(group.output, group.axes()[0]);
    }
    const Var block = fuse_loops(group.output, group.axes(keeps_row ? 1 : 0));
    group.output.gpu_blocks(block).never_partition_all();
    const Halide::LoopLevel level(group.output, block);
    keep_rows(group, level);
    // Of a product on the way in. Unrolled, its loads are all in flight at once.
    for (Func sum : group.funcs("sum")) {
      sum.update().unroll(sum.rvars()[0]);
    }

    for (Func partial : group.funcs("partial")) {
      in_each_thread(partial, level).store_in(MemoryType::Register);
      partial.update(0).unroll(partial.rvars(0)[0]);
      if (is_unrolled()) {
        partial.update(0).unroll(partial.rvars(0)[1]);
      }
      partial.update(1).unroll(partial.rvars(1)[0]);
    }
    for (const Func &gathered : group.funcs("gathered")) {
      in_each_thread(gathered, level);
    }
    for (const Func &total : group.funcs("total")) {
      in_each_thread(total, level).store_in(MemoryType::Register).update().unroll(total.rvars()[0]);
    }
  }

 private:
  // Left to itself, the compiler spreads a thread's loads out, or else takes so many registers that
  // few blocks fit. A thread needs room for its part of each row, with those loads in flight
  // together, and may have more if all the rows still run at once.
  int registers_for(const Group &group, int64_t rows) const {
    const int64_t elements = std::ssize(group.operands) * length_.range().max / threads_;
    const int64_t needed = 32 + elements * bytes_of(group.anchor.value().type) / 2;
    const int64_t unused = multiprocessor_registers / threads_ / (rows / multiprocessors + 1);
    return static_cast<int>(std::clamp<int64_t>(std::max(needed, unused), 64, 255));
  }

  bool is_unrolled() const {
    return !is_users_ && length_.constant() && always_at_most(length_, int64_t{64} * threads_);
  }

  Func in_each_thread(Func func, const Halide::LoopLevel &level) const {
    const Var thread = func.args()[0];
    func.compute_at(level).bound(thread, 0, threads_).gpu_threads(thread);
    for (int update = 0; update < func.num_update_definitions(); ++update) {
      func.update(update).gpu_threads(thread).never_partition_all();
    }
    return func;
  }

  void stride_along(Func func, const Var &index) const {
    if (run_ > 1) {
      func.vectorize(index, run_, TailStrategy::RoundUp);
    }
    const Var step;
    const Var thread;
    func.split(index, step, thread, threads_, TailStrategy::GuardWithIf);
    func.reorder(step, thread).gpu_threads(thread).never_partition_all();
    if (is_unrolled()) {
      func.unroll(step);
    }
  }

  // Frit's own layers read an element only in the thread that made it. A row that is too long for
  // registers and for shared memory is computed again for each pass.
  void keep_rows(const Group &group, const Halide::LoopLevel &level) const {
    const bool is_private = is_unrolled();
    const int64_t longest = length_.range().max;
    if (!is_private && longest > 4096) {
      return;
    }
    for (Func row : group.funcs("row")) {
      const Var index = row.args()[0];
      row.compute_at(level).bound_storage(index, at_most(longest, longest));
      if (is_private) {
        row.store_in(MemoryType::Register).bound(index, 0, static_cast<int>(longest));
      }
      stride_along(row, index);
    }
  }

  Dim length_;
  int run_;
  bool is_users_;
  int threads_ = 0;
  int registers_ = 0;
};

}  // namespace

Schedule rows(const Group &group) {
  if (const auto schedule = short_rows(group)) {
    return *schedule;
  }
  const RowBlock block(group);
  return {.order = block.order(),
          .apply = block,
          .has_block_registers = true,
          .registers = block.registers()};
}

}  // namespace frit::cuda
