#include "runtime/context.h"

#include <algorithm>
#include <utility>

namespace frit::runtime {
namespace {

// Turns two threads in one context into an error, where it would be a wrong result.
class Turn {
 public:
  explicit Turn(std::atomic<bool> &busy) : busy_(busy) {
    if (busy_.exchange(true, std::memory_order_acquire)) {
      refuse(FRIT_INVALID_ARGUMENT, "the context is in use by another thread; create one for each");
    }
  }
  Turn(const Turn &) = delete;
  Turn &operator=(const Turn &) = delete;
  ~Turn() { busy_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> &busy_;
};

}  // namespace

Context::Context(std::shared_ptr<const Model> model, int threads)
    : model_(std::move(model)),
      executor_(model_->device().create_executor(threads)),
      values_(model_->program().entries.size()) {}

void Context::run(const frit_call *call) {
  const Turn turn(busy_);
  const Program &program = model_->program();
  const Entry &entry = checked_entry(program, call);
  Values &values = values_[call->entry];
  if (!shapes_are_bound(entry, *call, values)) {
    bind_shapes(entry, *call, values);
  }
  describe_outputs(entry, *call, values);
  model_->check_state(call->state);
  check_buffers(entry, *call, values, program.state_bytes);

  grow_arena(values[entry.sequence.arena_bytes]);
  model_->resolve(entry.sequence, values, *call, arena_.get(), pointers_);
  executor_->run({entry.sequence.launches, values, pointers_}, call->stream);
}

void Context::wait() {
  const Turn turn(busy_);
  executor_->wait();
}

void Context::grow_arena(size_t bytes) {
  if (arena_ && bytes <= arena_bytes_) {
    return;
  }
  // Some slack keeps a sequence that grows by a token a call from allocating on every call.
  bytes = std::max(bytes, arena_bytes_ + arena_bytes_ / 8);
  arena_bytes_ = 0;
  if (arena_) {
    executor_->retire(std::move(arena_));
  }
  arena_ = model_->device().memory().allocate(bytes);
  arena_bytes_ = bytes;
}

}  // namespace frit::runtime
