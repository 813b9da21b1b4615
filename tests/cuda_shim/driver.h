#pragma once

#include <functional>

#include "runtime/support/cuda_driver.h"

// The driver's own symbols, with the parameters that the runtime passes.
namespace frit::runtime::cuda {
extern "C" {
#define FRIT_CUDA(name, symbol, ...) Result symbol(__VA_ARGS__);
#include "runtime/support/cuda_driver.def"
#include "runtime/support/cuda_hopper.def"
#undef FRIT_CUDA
}

constexpr Result success = 0;
constexpr Result invalid_value = 1;

// For the stand-in of a library: does some work now, or adds it to what the stream is capturing.
using Work = std::function<Result()>;
Result enqueue(Handle stream, Work work);
}  // namespace frit::runtime::cuda
