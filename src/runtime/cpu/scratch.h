#pragma once

#include <cstddef>
#include <vector>

namespace frit::runtime::cpu {

// One thread's temporary buffers. Kernels ask for the same few sizes again and again, so buffers
// are kept: after the first call nothing is allocated, and what is reused is still in the cache.
class alignas(64) Scratch {
 public:
  Scratch() = default;
  Scratch(const Scratch &) = delete;
  Scratch &operator=(const Scratch &) = delete;
  ~Scratch();

  // 64-byte aligned, with 64 more readable bytes after it. Null if memory has run out.
  void *take(size_t bytes) noexcept;
  void give_back(const void *data) noexcept;

 private:
  // A cache line each, since another thread's list may be the next allocation.
  struct alignas(64) Buffer {
    void *data = nullptr;
    size_t bytes = 0;
    bool taken = false;
  };

  void *grow(size_t bytes) noexcept;

  std::vector<Buffer> buffers_;
};

// That of the kernel or the task that this thread is running.
extern constinit thread_local Scratch *current_scratch;

}  // namespace frit::runtime::cpu
