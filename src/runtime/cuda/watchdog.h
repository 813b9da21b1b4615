#pragma once

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>

#include "runtime/cuda/kernels.h"
#include "runtime/support/cuda_memory.h"

namespace frit::runtime::cuda {

// A thread that ends work on the GPU which waits for another process in vain. The GPU itself marks
// where that work starts and ends, so a graph that the caller captured is watched too.
class Watchdog {
 public:
  // The thread calls `has_failed` while work is under way, and `abort` at most once.
  Watchdog(const DeviceMemory &memory, std::chrono::milliseconds timeout,
           std::function<bool()> has_failed, std::function<void()> abort);
  Watchdog(const Watchdog &) = delete;
  Watchdog &operator=(const Watchdog &) = delete;
  ~Watchdog();

  // Of what `work` queues on the stream.
  void watch(Handle stream, const std::function<void()> &work) const;
  // Throws from before `abort` is called, so no result of aborted work can pass for a right one.
  void check() const;

 private:
  // The GPU writes the first two, and the thread the last.
  enum State : uint8_t { idle, started, seen };

  void mark(Handle stream, State state) const;
  // False if the watchdog ends first.
  bool await_failure();

  const DeviceMemory &memory_;
  std::chrono::milliseconds timeout_;
  std::function<bool()> has_failed_;
  std::function<void()> abort_;
  Owned state_ = {nullptr, nullptr};
  mutable std::mutex mutex_;
  std::condition_variable wake_;
  bool is_over_ = false;
  std::string failure_;
  pthread_t thread_ = {};
};

}  // namespace frit::runtime::cuda
