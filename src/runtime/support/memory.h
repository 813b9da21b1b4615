#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace frit::runtime {

// Of every block, and of each buffer that the runtime places within one.
constexpr size_t block_alignment = 256;

constexpr size_t round_up(size_t bytes, size_t multiple) {
  return (bytes + multiple - 1) / multiple * multiple;
}

// Memory that is never null, even when it has no bytes. It must not outlive its Memory.
using Block = std::unique_ptr<std::byte, std::function<void(std::byte *)>>;

// The memory that kernels work on: the host's, or a GPU's.
class Memory {
 public:
  Memory() = default;
  Memory(const Memory &) = delete;
  Memory &operator=(const Memory &) = delete;
  virtual ~Memory() = default;

  virtual bool is_host() const = 0;
  virtual Block allocate(size_t bytes) const = 0;

  // These are complete when they return.
  virtual void upload(void *to, const void *from_host, size_t bytes) const = 0;
  virtual void download(void *to_host, const void *from, size_t bytes) const = 0;

  // These are queued on a stream.
  virtual void copy(void *to, const void *from, size_t bytes, void *stream) const = 0;
  virtual void fill(void *to, unsigned char value, size_t bytes, void *stream) const = 0;
  virtual void synchronize(void *stream) const = 0;
};

}  // namespace frit::runtime
