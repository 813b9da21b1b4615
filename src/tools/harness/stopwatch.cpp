#include "harness/stopwatch.h"

#include <dlfcn.h>

#include <algorithm>

#include "ir/error.h"

namespace frit::tools {
namespace {

namespace cuda = runtime::cuda;
using ElapsedTime = cuda::Result (*)(float *milliseconds, cuda::Handle start, cuda::Handle end);

// Artifacts have no use for this function, so it is not among the driver's that they look up.
ElapsedTime find_elapsed_time() {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  void *function = driver == nullptr ? nullptr : dlsym(driver, "cuEventElapsedTime");
  if (function == nullptr) {
    fail("the NVIDIA driver cannot time events");
  }
  return reinterpret_cast<ElapsedTime>(function);
}

}  // namespace

Stopwatch::Stopwatch(const runtime::Memory &memory)
    : gpu_(dynamic_cast<const cuda::DeviceMemory *>(&memory)) {
  if (gpu_ != nullptr) {
    const cuda::Scope scope(*gpu_);
    for (cuda::Handle &event : events_) {
      cuda::check(cuda::driver().create_event(&event, 0), "create an event");
    }
  }
}

Stopwatch::~Stopwatch() {
  if (gpu_ != nullptr) {
    const cuda::Scope scope(*gpu_);
    for (const cuda::Handle event : events_) {
      cuda::driver().destroy_event(event);
    }
  }
}

void Stopwatch::start() {
  mark(0);
}

void Stopwatch::stop() {
  mark(1);
}

void Stopwatch::mark(size_t end) {
  if (gpu_ == nullptr) {
    times_[end] = std::chrono::steady_clock::now();
    return;
  }
  const cuda::Scope scope(*gpu_);
  cuda::check(cuda::driver().record_event(events_[end], nullptr), "record an event");
}

double Stopwatch::microseconds() const {
  if (gpu_ == nullptr) {
    return std::chrono::duration<double, std::micro>(times_[1] - times_[0]).count();
  }
  static const ElapsedTime elapsed_time = find_elapsed_time();
  const cuda::Scope scope(*gpu_);
  float milliseconds = 0;
  cuda::check(cuda::driver().synchronize_event(events_[1]), "wait for the GPU");
  cuda::check(elapsed_time(&milliseconds, events_[0], events_[1]), "read the GPU's clock");
  return 1e3 * milliseconds;
}

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace frit::tools
