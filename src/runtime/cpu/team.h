#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "runtime/cpu/scratch.h"

namespace frit::runtime::cpu {

// The threads of one context, and the functions that compiled kernels call to use them.
class Team {
 public:
  // As Halide emits it. It returns 0 on success.
  using Task = int (*)(void *user_context, int index, uint8_t *closure);
  using Kernel = int (*)(void **arguments);

  // 0 threads is OpenMP's default.
  explicit Team(int threads);

  // Runs `calls` on this thread. If the last such had several loops to share out, the other threads
  // stand by throughout, and each loop costs no more than a few cache lines changing hands.
  template <typename Calls>
  void lead(const Calls &calls) {
    if (std::exchange(loops_shared_, 0) > 1 && can_share()) {
      with_members(std::cref(calls));
    } else {
      calls();
    }
  }

  // The first of `arguments` points to a pointer to this team.
  int call(Kernel kernel, void **arguments);
  int run_tasks(Task task, int first, int count, uint8_t *closure);

  // For kernels that were printed as C++, which start their own parallel loops.
  int thread_count() const { return can_share() ? static_cast<int>(members_.size()) : 1; }
  Scratch &scratch_of(int thread) { return members_[thread].scratch; }

 private:
  struct alignas(64) Member {
    // What is left of its share of the tasks: the next in the low half, and the end in the high.
    std::atomic<uint64_t> share = 0;
    alignas(64) Scratch scratch;
  };

  // Only a thread that holds an unfinished task may read this, which keeps it from changing.
  struct alignas(64) Loop {
    Task task = nullptr;
    uint8_t *closure = nullptr;
    int first = 0;
    std::atomic<int> status = 0;
  };

  bool can_share() const;
  void with_members(const std::function<void()> &leader);
  void stand_by(size_t member);
  void share_out(int count);
  void work(size_t member);

  std::vector<Member> members_;
  int loops_shared_ = 0;
  Loop loop_;
  alignas(64) std::atomic<int> unfinished_ = 0;
  alignas(64) std::atomic<bool> has_members_ = false;
};

}  // namespace frit::runtime::cpu
