#include "runtime/cpu/shared_loop.h"

namespace frit::runtime::cpu {

void SharedLoop::start(const ParallelLoop &loop) {
  loop_ = loop;
  status_.store(0, std::memory_order_relaxed);
  unfinished_.store(loop.count, std::memory_order_relaxed);
  for (uint64_t member = 0; member < size(); ++member) {
    shares_[member].tasks.store(start_of(member + 1) << 32 | start_of(member),
                                std::memory_order_release);
  }
}

int SharedLoop::finish() {
  work(0);
  wait_until([&] { return unfinished_.load(std::memory_order_acquire) == 0; });
  return status_.load(std::memory_order_relaxed);
}

// Each thread starts on a contiguous share, which is likely to be what it wrote in the kernel
// before, and then helps the others: a thread that the system has paused holds nobody up for long.
void SharedLoop::work(size_t member) {
  for (size_t turn = 0; turn < size(); ++turn) {
    const size_t owner = (member + turn) % size();
    std::atomic<uint64_t> &share = shares_[owner].tasks;
    int finished = 0;
    while (has_tasks(share.load(std::memory_order_relaxed))) {
      const uint64_t taken = share.fetch_add(1, std::memory_order_acquire);
      if (!has_tasks(taken)) {
        break;
      }
      if (finished++ == 0) {
        current_scratch = &loop_.scratches[member];
      }
      const uint64_t next = static_cast<uint32_t>(taken);
      const uint64_t task = loop_.is_backward ? start_of(owner) + (taken >> 32) - 1 - next : next;
      const int index = loop_.first + static_cast<int>(task);
      if (const int status = loop_.task(loop_.user_context, index, loop_.closure); status != 0) {
        status_.store(status, std::memory_order_relaxed);
      }
    }
    if (finished > 0 && unfinished_.fetch_sub(finished, std::memory_order_release) == finished) {
      return;
    }
  }
}

}  // namespace frit::runtime::cpu
