#pragma once

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <vector>

#include "runtime/cpu/scratch.h"

namespace frit::runtime::cpu {

// As Halide emits it. It returns 0 on success.
using Task = int (*)(void *user_context, int index, uint8_t *closure);

struct ParallelLoop {
  Task task = nullptr;
  void *user_context = nullptr;
  uint8_t *closure = nullptr;
  Scratch *scratches = nullptr;  // one for each member
  int first = 0;
  int count = 0;
  bool is_backward = false;  // each member starts at the end of its share
};

// Shares out the tasks of one loop after another, by work stealing. Member 0 leads, and waits only
// for tasks that have been started: so the others may come late, or never.
class SharedLoop {
 public:
  explicit SharedLoop(size_t members) : shares_(members) {}

  size_t size() const { return shares_.size(); }

  // For the leader. `finish` returns 0, or the status of a task that failed.
  void start(const ParallelLoop &loop);
  int finish();

  bool has_tasks_for(size_t member) const {
    return has_tasks(shares_[member].tasks.load(std::memory_order_relaxed));
  }
  void work(size_t member);

 private:
  struct alignas(64) Share {
    // What is left of it: the next task in the low half, and the end in the high.
    std::atomic<uint64_t> tasks = 0;
  };

  static bool has_tasks(uint64_t share) { return static_cast<uint32_t>(share) < share >> 32; }

  uint64_t start_of(uint64_t member) const { return (loop_.count * member + size() - 1) / size(); }

  std::vector<Share> shares_;
  // Only a thread that holds an unfinished task may use these, which keeps them from changing.
  alignas(64) ParallelLoop loop_;
  std::atomic<int> status_ = 0;
  alignas(64) std::atomic<int> unfinished_ = 0;
};

// Spins for some tens of microseconds, and after that lets others have the core between looks, for
// as long as `is_patient` says. Returns whether the condition came true.
template <typename Condition, typename Patience = std::true_type>
bool wait_until(const Condition &condition, Patience is_patient = {}) {
  constexpr int spins = 2000;
  for (int look = 0; !condition(); look = std::min(look + 1, spins)) {
    if (look == spins) {
      if (!is_patient()) {
        return false;
      }
      sched_yield();
    }
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
  }
  return true;
}

}  // namespace frit::runtime::cpu
