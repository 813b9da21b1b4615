#include "runtime/support/host_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "runtime/support/failure.h"

namespace frit::runtime {
namespace {

Block allocate_small(size_t bytes) {
  void *data = std::aligned_alloc(block_alignment, round_up(bytes + 1, block_alignment));
  return {static_cast<std::byte *>(data), [](std::byte *block) { std::free(block); }};
}

// A huge page must start at a multiple of its size, so the mapping has room to move the start.
Block allocate_large(size_t bytes) {
  const size_t length = round_up(bytes, huge_page_bytes) + huge_page_bytes;
  void *mapping = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) {
    return nullptr;
  }
  void *data = mapping;
  size_t room = length;
  std::align(huge_page_bytes, bytes, data, room);
  madvise(data, room, MADV_HUGEPAGE);
  return {static_cast<std::byte *>(data), [=](std::byte *) { munmap(mapping, length); }};
}

}  // namespace

Block HostMemory::allocate(size_t bytes) const {
  Block block = bytes < huge_page_bytes / 2 ? allocate_small(bytes) : allocate_large(bytes);
  if (!block) {
    refuse(FRIT_OUT_OF_MEMORY, "out of memory: cannot allocate ", bytes, " bytes");
  }
  return block;
}

void HostMemory::upload(void *to, const void *from_host, size_t bytes) const {
  copy(to, from_host, bytes, nullptr);
}

void HostMemory::download(void *to_host, const void *from, size_t bytes) const {
  copy(to_host, from, bytes, nullptr);
}

void HostMemory::copy(void *to, const void *from, size_t bytes, void * /*stream*/) const {
  std::copy_n(static_cast<const std::byte *>(from), bytes, static_cast<std::byte *>(to));
}

void HostMemory::fill(void *to, unsigned char value, size_t bytes, void * /*stream*/) const {
  // Memory that was never written reads as zeros, and takes no room for as long as it is not.
  constexpr size_t page = 4096;
  auto *first = static_cast<unsigned char *>(to);
  for (size_t done = 0; done < bytes; done += page) {
    const size_t count = std::min(page, bytes - done);
    if (bytes < huge_page_bytes || first[done] != value ||
        std::memcmp(first + done, first + done + 1, count - 1) != 0) {
      std::fill_n(first + done, count, value);
    }
  }
}

}  // namespace frit::runtime
