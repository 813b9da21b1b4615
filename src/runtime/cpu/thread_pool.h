#pragma once

#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/cpu/shared_loop.h"

namespace frit::runtime::cpu {

// The artifact's own threads. A call borrows a pool, so there are as many pools as there have been
// calls at once, however many contexts there are. A forked child starts with none.
class ThreadPool {
 public:
  struct GiveBack {
    void operator()(ThreadPool *pool) const;
  };
  using Borrowed = std::unique_ptr<ThreadPool, GiveBack>;

  // `size` counts the caller, and `mask` is its affinity, which new threads inherit. The pool does
  // without any thread that the system refuses.
  static Borrowed borrow(size_t size, const cpu_set_t &mask);
  // Ends the threads of the pools that no call has, as unloading the artifact does.
  static void end_idle_pools();

  ThreadPool(const ThreadPool &) = delete;
  ThreadPool &operator=(const ThreadPool &) = delete;
  ~ThreadPool();

  int run(const ParallelLoop &loop);

 private:
  enum State : uint8_t { awake, has_sleepers, ending };

  ThreadPool(size_t size, const cpu_set_t &mask);

  void serve();
  void sleep(size_t member);

  SharedLoop loop_;
  cpu_set_t mask_;
  std::vector<pthread_t> threads_;
  std::atomic<size_t> members_started_ = 1;
  ThreadPool *next_idle_ = nullptr;
  alignas(64) std::atomic<uint32_t> state_ = awake;  // a futex
};

}  // namespace frit::runtime::cpu
