#pragma once

#include <array>
#include <cstddef>

// The CUDA driver, opened on first use, so that neither building Frit nor linking an artifact needs
// any part of CUDA.

namespace frit::runtime::cuda {

using Result = int;
using Handle = void *;
// A CUdeviceptr, which is passed as a pointer is.
using Address = void *;

constexpr Result out_of_memory = 2;
constexpr int attribute_capability_major = 75;
constexpr int attribute_capability_minor = 76;
constexpr int attribute_max_dynamic_shared_bytes = 8;
constexpr unsigned host_memory_mapped = 2;
constexpr unsigned event_without_timing = 2;
constexpr int capture_status_none = 0;
constexpr int capture_mode_relaxed = 2;

// CUDA_KERNEL_NODE_PARAMS_v2.
struct KernelNode {
  Handle function = nullptr;
  std::array<unsigned, 3> blocks = {};
  std::array<unsigned, 3> threads = {};
  unsigned shared_bytes = 0;
  void **parameters = nullptr;
  void **extra = nullptr;
  Handle kernel = nullptr;
  Handle context = nullptr;
};

struct Driver {
#define FRIT_CUDA(name, symbol, ...) Result (*name)(__VA_ARGS__);
#include "runtime/support/cuda_driver.def"
#undef FRIT_CUDA
};

// Throws a Failure if there is no driver, or no device for it.
const Driver &driver();

// Throws a Failure unless `result` is success. `action` completes "cannot ...".
void check(Result result, const char *action);

// Ten times the major version plus the minor one: 90 for an H100.
int compute_capability(int ordinal);

}  // namespace frit::runtime::cuda
