#include "runtime/cuda/watchdog.h"

#include <atomic>
#include <utility>

#include "runtime/support/failure.h"

namespace frit::runtime::cuda {
namespace {

constexpr std::chrono::milliseconds time_between_looks(50);

}  // namespace

Watchdog::Watchdog(const DeviceMemory &memory, std::chrono::milliseconds timeout,
                   std::function<bool()> has_failed, std::function<void()> abort)
    : memory_(memory),
      timeout_(timeout),
      has_failed_(std::move(has_failed)),
      abort_(std::move(abort)) {
  const auto serve = [](void *self) -> void * {
    auto &watchdog = *static_cast<Watchdog *>(self);
    const Scope scope(watchdog.memory_);
    if (watchdog.await_failure()) {
      watchdog.abort_();
    }
    return nullptr;
  };
  const Scope scope(memory_);
  state_ = create_mapped_word();
  if (pthread_create(&thread_, nullptr, serve, this) != 0) {
    state_.reset();
    refuse(FRIT_OUT_OF_MEMORY, "out of memory: cannot start a thread to watch the collectives");
  }
}

Watchdog::~Watchdog() {
  {
    const std::lock_guard lock(mutex_);
    is_over_ = true;
  }
  wake_.notify_one();
  pthread_join(thread_, nullptr);
  const Scope scope(memory_);
  state_.reset();
}

void Watchdog::watch(Handle stream, const std::function<void()> &work) const {
  check();
  mark(stream, started);
  try {
    work();
  } catch (...) {
    mark(stream, idle);
    check();
    throw;
  }
  mark(stream, idle);
}

void Watchdog::check() const {
  const std::lock_guard lock(mutex_);
  if (!failure_.empty()) {
    refuse(FRIT_DEVICE_ERROR, "a collective failed: ", failure_,
           ", so the communicator was aborted");
  }
}

void Watchdog::mark(Handle stream, State state) const {
  const Scope scope(memory_);
  memory_.fill(address_on_device(state_.get()), state, sizeof state, stream);
}

bool Watchdog::await_failure() {
  const std::atomic_ref state(*static_cast<State *>(state_.get()));
  auto start = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex_);
  while (failure_.empty() && !wake_.wait_for(lock, time_between_looks, [&] { return is_over_; })) {
    const auto now = std::chrono::steady_clock::now();
    if (State found = started; state.compare_exchange_strong(found, seen) || found == idle) {
      start = now;
    } else if (has_failed_()) {
      failure_ = "a rank was lost";
    } else if (now - start >= timeout_) {
      failure_ = join("a rank did not answer within ", timeout_.count(), " ms");
    }
  }
  return !failure_.empty();
}

}  // namespace frit::runtime::cuda
