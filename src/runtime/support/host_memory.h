#pragma once

#include "runtime/support/memory.h"

namespace frit::runtime {

constexpr size_t huge_page_bytes = size_t{2} << 20;

// Large blocks get huge pages, where the system has them.
class HostMemory final : public Memory {
 public:
  bool is_host() const override { return true; }
  Block allocate(size_t bytes) const override;
  void upload(void *to, const void *from_host, size_t bytes) const override;
  void download(void *to_host, const void *from, size_t bytes) const override;
  void copy(void *to, const void *from, size_t bytes, void *stream) const override;
  void fill(void *to, unsigned char value, size_t bytes, void *stream) const override;
  void synchronize(void * /*stream*/) const override {}
};

}  // namespace frit::runtime
