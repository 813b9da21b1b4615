#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// The CUDA driver, opened on first use, so that neither building Frit nor linking an artifact needs
// any part of CUDA.

namespace frit::runtime::cuda {

using Result = int;
using Handle = void *;
// A CUdeviceptr, which is passed as a pointer is.
using Address = void *;

constexpr Result out_of_memory = 2;
constexpr int attribute_multiprocessors = 16;
constexpr int attribute_capability_major = 75;
constexpr int attribute_capability_minor = 76;
constexpr int attribute_max_dynamic_shared_bytes = 8;
constexpr int attribute_shared_percent = 9;
constexpr unsigned host_memory_mapped = 2;
constexpr unsigned event_without_timing = 2;
constexpr unsigned stream_non_blocking = 1;
constexpr int capture_status_none = 0;
constexpr int capture_mode_relaxed = 2;
constexpr int map_of_8_bits = 0;
constexpr int map_of_16_bits = 1;
constexpr int map_of_f32 = 7;
constexpr int map_of_tf32 = 11;
constexpr int map_swizzle_128 = 3;
constexpr int map_promotion_128 = 2;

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

// CUlaunchAttribute and CUgraphEdgeData, set to let a kernel start before the one before it ends.
struct LaunchAttribute {
  int64_t id = 6;
  std::array<int, 16> value = {1};
};

struct Edge {
  uint8_t from_port = 1;
  uint8_t to_port = 0;
  uint8_t type = 1;
  std::array<uint8_t, 5> reserved = {};
};

// CUlaunchConfig.
struct LaunchConfiguration {
  std::array<unsigned, 3> blocks = {};
  std::array<unsigned, 3> threads = {};
  unsigned shared_bytes = 0;
  Handle stream = nullptr;
  const LaunchAttribute *attributes = nullptr;
  unsigned attribute_count = 0;
};

// CUtensorMap.
struct alignas(128) EncodedMap {
  std::array<std::byte, 128> opaque;
};

#define FRIT_CUDA(name, symbol, ...) Result (*name)(__VA_ARGS__);
struct Driver {
#include "runtime/support/cuda_driver.def"
};

struct HopperDriver {
#include "runtime/support/cuda_hopper.def"
};
#undef FRIT_CUDA

// Each throws a Failure if there is no driver that is new enough, or no device for it.
const Driver &driver();
const HopperDriver &hopper_driver();

// Throws a Failure unless `result` is success. `action` completes "cannot ...".
void check(Result result, const char *action);

// Ten times the major version plus the minor one: 90 for an H100.
int compute_capability(int ordinal);
int count_multiprocessors(int ordinal);

}  // namespace frit::runtime::cuda
