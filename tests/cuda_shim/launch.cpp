// Tests the shim itself: `cuda_shim_launch SOURCE BLOCKS THREADS SHARED_BYTES MAP_TYPE` launches
// the kernel `test(int *values, TensorMap map)` on one value a thread, and prints the values. The
// map sees them as rows of 32, of that CUtensorMapDataType, and its box has eight rows.

#include <array>
#include <iostream>
#include <span>
#include <stdexcept>
#include <string>

#include "driver.h"
#include "nvrtc.h"

namespace frit::runtime::cuda {
namespace {

void require(int status) {
  if (status != 0) {
    throw std::runtime_error("the shim returned " + std::to_string(status));
  }
}

std::string compile(const char *source) {
  shim::Program *program = nullptr;
  size_t bytes = 0;
  require(shim::nvrtcCreateProgram(&program, source, "test.cu", 0, nullptr, nullptr));
  require(shim::nvrtcCompileProgram(program, 0, nullptr));
  require(shim::nvrtcGetCUBINSize(program, &bytes));
  std::string image(bytes, '\0');
  require(shim::nvrtcGetCUBIN(program, image.data()));
  require(shim::nvrtcDestroyProgram(&program));
  return image;
}

void launch(const char *source, unsigned blocks, unsigned threads, unsigned shared_bytes,
            int map_type) {
  const size_t count = size_t{blocks} * threads;
  Handle context = nullptr;
  Handle module = nullptr;
  Handle function = nullptr;
  Address values = nullptr;
  require(cuDevicePrimaryCtxRetain(&context, 0));
  require(cuCtxPushCurrent_v2(context));
  require(cuModuleLoadData(&module, compile(source).data()));
  require(cuModuleGetFunction(&function, module, "test"));
  require(cuMemAlloc_v2(&values, count * sizeof(int)));
  EncodedMap map;
  require(cuTensorMapEncodeTiled(&map, map_type, 2, values,
                                 std::array<uint64_t, 2>{32, (count + 31) / 32}.data(),
                                 std::array<uint64_t, 1>{128}.data(), std::array{32U, 8U}.data(),
                                 std::array{1U, 1U}.data(), 0, map_swizzle_128, 0, 0));
  std::array<void *, 2> parameters = {static_cast<void *>(&values), &map};
  require(cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, shared_bytes, nullptr,
                         parameters.data(), nullptr));
  for (const int value : std::span(static_cast<const int *>(values), count)) {
    std::cout << value << '\n';
  }
}

}  // namespace
}  // namespace frit::runtime::cuda

int main(int count, char **arguments) try {
  if (count != 6) {
    throw std::runtime_error("usage: cuda_shim_launch SOURCE BLOCKS THREADS SHARED_BYTES MAP_TYPE");
  }
  frit::runtime::cuda::launch(arguments[1], std::stoi(arguments[2]), std::stoi(arguments[3]),
                              std::stoi(arguments[4]), std::stoi(arguments[5]));
  return 0;
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
