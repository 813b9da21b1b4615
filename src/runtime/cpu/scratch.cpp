#include "runtime/cpu/scratch.h"

#include <algorithm>
#include <cstdlib>

#include "runtime/support/memory.h"

namespace frit::runtime::cpu {
namespace {

constexpr size_t vector_bytes = 64;

}  // namespace

constinit thread_local Scratch *current_scratch = nullptr;

Scratch::~Scratch() {
  for (const Buffer &buffer : buffers_) {
    std::free(buffer.data);
  }
}

void *Scratch::take(size_t bytes) noexcept {
  bytes = round_up(bytes, vector_bytes) + vector_bytes;
  for (Buffer &buffer : buffers_) {
    if (!buffer.taken && buffer.bytes >= bytes) {
      buffer.taken = true;
      return buffer.data;
    }
  }
  return grow(bytes);
}

void Scratch::give_back(const void *data) noexcept {
  const auto buffer = std::ranges::find(buffers_, data, &Buffer::data);
  if (buffer != buffers_.end()) {
    buffer->taken = false;
  }
}

// A buffer that is too small is replaced, so there are never more than a kernel holds at once.
void *Scratch::grow(size_t bytes) noexcept {
  auto buffer = std::ranges::find(buffers_, false, &Buffer::taken);
  if (buffer == buffers_.end()) {
    try {
      buffer = buffers_.emplace(buffers_.end());
    } catch (...) {
      return nullptr;
    }
  }
  std::free(buffer->data);
  void *data = std::aligned_alloc(vector_bytes, bytes);
  *buffer = data == nullptr ? Buffer() : Buffer{data, bytes, true};
  return data;
}

}  // namespace frit::runtime::cpu
