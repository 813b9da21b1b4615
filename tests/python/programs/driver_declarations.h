// Compiles only if Frit's declarations of the CUDA driver pass what NVIDIA's do.

#include <cuda.h>

#include <cstddef>
#include <string_view>
#include <type_traits>

#include "runtime/support/cuda_driver.h"

namespace frit::runtime::cuda {

// The size of what a parameter points to, or 0 if that is opaque.
template <typename Parameter>
constexpr size_t pointee_bytes() {
  if constexpr (requires(Parameter pointer) { sizeof(*pointer); }) {
    return sizeof(std::remove_pointer_t<Parameter>);
  }
  return 0;
}

template <typename... Ours, typename... Theirs>
constexpr bool agree(Result (*)(Ours...), CUresult (*)(Theirs...)) {
  return ((sizeof(Ours) == sizeof(Theirs) && pointee_bytes<Ours>() == pointee_bytes<Theirs>()) &&
          ...);
}

// The header renames a function to its current version, which must be the one that Frit names.
#define FRIT_SPELLING(symbol) #symbol
#define FRIT_CUDA(name, symbol, ...)                         \
  static_assert(agree(decltype(Driver::name)(), &(symbol))); \
  static_assert(std::string_view(#symbol) == FRIT_SPELLING(symbol));
#include "runtime/support/cuda_driver.def"
#undef FRIT_CUDA

#if CUDA_VERSION >= 13000
#define FRIT_CUDA(name, symbol, ...) \
  static_assert(agree(decltype(HopperDriver::name)(), &(symbol)));
#include "runtime/support/cuda_hopper.def"
#endif

static_assert(out_of_memory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(attribute_capability_major == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(attribute_capability_minor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(attribute_max_dynamic_shared_bytes ==
              CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
static_assert(host_memory_mapped == CU_MEMHOSTALLOC_DEVICEMAP);
static_assert(event_without_timing == CU_EVENT_DISABLE_TIMING);
static_assert(capture_status_none == CU_STREAM_CAPTURE_STATUS_NONE);
static_assert(capture_mode_relaxed == CU_STREAM_CAPTURE_MODE_RELAXED);

static_assert(attribute_multiprocessors == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(attribute_shared_percent == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT);
static_assert(map_of_16_bits == CU_TENSOR_MAP_DATA_TYPE_UINT16);
static_assert(map_of_f32 == CU_TENSOR_MAP_DATA_TYPE_FLOAT32);
static_assert(map_of_tf32 == CU_TENSOR_MAP_DATA_TYPE_TFLOAT32);
static_assert(map_swizzle_128 == CU_TENSOR_MAP_SWIZZLE_128B);
static_assert(map_promotion_128 == CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
static_assert(LaunchAttribute().id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
static_assert(sizeof(LaunchAttribute) == sizeof(CUlaunchAttribute));
static_assert(Edge().from_port == CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC);
static_assert(Edge().type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC);

using Theirs = CUDA_KERNEL_NODE_PARAMS;
static_assert(offsetof(KernelNode, blocks) == offsetof(Theirs, gridDimX));
static_assert(offsetof(KernelNode, threads) == offsetof(Theirs, blockDimX));
static_assert(offsetof(KernelNode, shared_bytes) == offsetof(Theirs, sharedMemBytes));
static_assert(offsetof(KernelNode, parameters) == offsetof(Theirs, kernelParams));
static_assert(offsetof(KernelNode, extra) == offsetof(Theirs, extra));

}  // namespace frit::runtime::cuda
