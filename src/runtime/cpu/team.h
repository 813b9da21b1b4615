#pragma once

#include <sched.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "frit/runtime.h"
#include "runtime/cpu/scratch.h"
#include "runtime/cpu/shared_loop.h"
#include "runtime/cpu/thread_pool.h"

namespace frit::runtime::cpu {

// The threads of one context's calls, and the functions that compiled kernels call to use them.
// They are a ThreadPool's, unless the caller has asked for OpenMP's and a fork has not lost them.
class Team {
 public:
  using Kernel = int (*)(void **arguments);

  // How a kernel's tasks are run.
  struct Manner {
    bool is_backward = false;
    bool is_alone = false;
  };

  explicit Team(const frit_options &options);

  // Runs `calls` on this thread. If the last such had several loops to share out, OpenMP's threads
  // stand by throughout, as a pool's always do, and each loop costs no more than a few cache lines
  // changing hands.
  template <typename Calls>
  void lead(const Calls &calls) {
    if (std::exchange(is_led_, true)) {
      calls();
      return;
    }
    const Dismissal dismissal{*this};
    if (std::exchange(loops_shared_, 0) > 1 && source() == Source::openmp) {
      with_openmp(std::cref(calls));
    } else {
      calls();
    }
  }

  // These are for `calls` alone. The first of `arguments` points to a pointer to this team.
  int call(Kernel kernel, void **arguments, Manner manner);
  int run_tasks(Task task, int first, int count, uint8_t *closure);

  // For kernels that were printed as C++, which start their own parallel loops. As with
  // `usable_openmp_threads`, it may be 0.
  int openmp_threads();
  Scratch &scratch_of(int thread) { return scratches_[thread]; }

 private:
  enum class Source : uint8_t { none, pool, openmp };

  struct Dismissal {
    Team &team;

    ~Dismissal() {
      team.pool_.reset();
      team.source_.reset();
      team.is_led_ = false;
    }
  };

  void follow_cores();
  Source choose_source();
  Source source();
  void with_openmp(const std::function<void()> &leader);
  void stand_by(size_t member);

  std::vector<Scratch> scratches_;  // for the most threads that a call may have
  bool follows_cores_;
  bool prefers_openmp_;
  // The `fork_count` of the process in which the caller asked for OpenMP's threads.
  std::optional<uint32_t> vouched_at_;

  // As of the last look at the cores.
  std::chrono::steady_clock::time_point next_look_;
  uint32_t forks_ = 0;
  cpu_set_t mask_ = {};
  int size_ = 1;

  // Of this call.
  bool is_led_ = false;
  std::optional<Source> source_;
  ThreadPool::Borrowed pool_;
  int loops_shared_ = 0;
  Manner manner_;

  std::optional<SharedLoop> openmp_loop_;
  alignas(64) std::atomic<bool> is_in_region_ = false;
};

}  // namespace frit::runtime::cpu
