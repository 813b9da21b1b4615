#include "runtime/support/cuda_memory.h"

#include <algorithm>

#include "runtime/support/failure.h"

namespace frit::runtime::cuda {

Scope::Scope(const DeviceMemory &memory) : entered_(driver().push_context(memory.context()) == 0) {
  driver().exchange_capture_mode(&capture_mode_);
}

Scope::~Scope() {
  driver().exchange_capture_mode(&capture_mode_);
  if (entered_) {
    Handle context = nullptr;
    driver().pop_context(&context);
  }
}

DeviceMemory::DeviceMemory(int ordinal) {
  check(driver().get_device(&device_, ordinal), "find the GPU");
  check(driver().retain_context(&context_, device_), "open the GPU");
}

DeviceMemory::~DeviceMemory() {
  driver().release_context(device_);
}

Block DeviceMemory::allocate(size_t bytes) const {
  const Scope scope(*this);
  Address address = nullptr;
  check(driver().allocate(&address, std::max<size_t>(bytes, 1)),
        join("allocate ", bytes, " bytes on the GPU").c_str());
  return {static_cast<std::byte *>(address), [this](std::byte *block) {
            const Scope scope(*this);
            driver().free(block);
          }};
}

void DeviceMemory::upload(void *to, const void *from_host, size_t bytes) const {
  if (bytes > 0) {
    const Scope scope(*this);
    check(driver().upload(to, from_host, bytes), "copy to the GPU");
    // A copy from pageable memory returns once it is staged, which may be before it lands.
    synchronize(nullptr);
  }
}

void DeviceMemory::download(void *to_host, const void *from, size_t bytes) const {
  if (bytes > 0) {
    const Scope scope(*this);
    check(driver().download(to_host, const_cast<void *>(from), bytes), "copy from the GPU");
  }
}

void DeviceMemory::copy(void *to, const void *from, size_t bytes, void *stream) const {
  if (bytes > 0) {
    const Scope scope(*this);
    check(driver().copy(to, const_cast<void *>(from), bytes, stream), "copy on the GPU");
  }
}

void DeviceMemory::fill(void *to, unsigned char value, size_t bytes, void *stream) const {
  if (bytes > 0) {
    const Scope scope(*this);
    check(driver().fill(to, value, bytes, stream), "fill the GPU's memory");
  }
}

void DeviceMemory::synchronize(void *stream) const {
  const Scope scope(*this);
  check(driver().synchronize_stream(stream), "wait for the GPU");
}

}  // namespace frit::runtime::cuda
