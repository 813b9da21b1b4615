// Tests the shim itself: `cuda_shim_launch SOURCE BLOCKS THREADS SHARED_BYTES` launches the kernel
// `test(int *values)` on one value a thread, and prints the values.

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

void launch(const char *source, unsigned blocks, unsigned threads, unsigned shared_bytes) {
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
  std::array<void *, 1> parameters = {static_cast<void *>(&values)};
  require(cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, shared_bytes, nullptr,
                         parameters.data(), nullptr));
  for (const int value : std::span(static_cast<const int *>(values), count)) {
    std::cout << value << '\n';
  }
}

}  // namespace
}  // namespace frit::runtime::cuda

int main(int count, char **arguments) try {
  if (count != 5) {
    throw std::runtime_error("usage: cuda_shim_launch SOURCE BLOCKS THREADS SHARED_BYTES");
  }
  frit::runtime::cuda::launch(arguments[1], std::stoi(arguments[2]), std::stoi(arguments[3]),
                              std::stoi(arguments[4]));
  return 0;
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
