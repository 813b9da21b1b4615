#pragma once

#include "runtime/support/cuda_driver.h"
#include "runtime/support/memory.h"

namespace frit::runtime::cuda {

// A device's memory, in its primary context: the one that PyTorch and the CUDA runtime use too.
class DeviceMemory final : public Memory {
 public:
  explicit DeviceMemory(int ordinal);
  ~DeviceMemory() override;

  bool is_host() const override { return false; }
  Block allocate(size_t bytes) const override;
  void upload(void *to, const void *from_host, size_t bytes) const override;
  void download(void *to_host, const void *from, size_t bytes) const override;
  void copy(void *to, const void *from, size_t bytes, void *stream) const override;
  void fill(void *to, unsigned char value, size_t bytes, void *stream) const override;
  void synchronize(void *stream) const override;

  Handle context() const { return context_; }

 private:
  int device_ = 0;
  Handle context_ = nullptr;
};

// While it lives, this thread works in a device's context, and may allocate and wait without
// spoiling a graph that the caller is capturing. It never throws, so destructors may use it: if the
// context is lost, the next call to the driver says so.
class Scope {
 public:
  explicit Scope(const DeviceMemory &memory);
  Scope(const Scope &) = delete;
  Scope &operator=(const Scope &) = delete;
  ~Scope();

 private:
  bool entered_ = false;
  int capture_mode_ = capture_mode_relaxed;
};

}  // namespace frit::runtime::cuda
