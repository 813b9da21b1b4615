#pragma once

#include <array>
#include <chrono>
#include <vector>

#include "runtime/support/cuda_memory.h"

namespace frit::tools {

// Times work on the device that a Memory belongs to. A GPU's own clock times what is queued on its
// default stream, so the host must queue that work faster than it runs.
class Stopwatch {
 public:
  explicit Stopwatch(const runtime::Memory &memory);
  Stopwatch(const Stopwatch &) = delete;
  Stopwatch &operator=(const Stopwatch &) = delete;
  ~Stopwatch();

  void start();
  void stop();
  // From `start` to `stop`. It waits for the device.
  double microseconds() const;

 private:
  void mark(size_t end);

  const runtime::cuda::DeviceMemory *gpu_;
  std::array<runtime::cuda::Handle, 2> events_ = {};
  std::array<std::chrono::steady_clock::time_point, 2> times_;
};

// There must be at least one value.
double median(std::vector<double> values);

}  // namespace frit::tools
