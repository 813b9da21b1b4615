#pragma once

#include "runtime/support/cuda_driver.h"

// The driver's own symbols, with the parameters that the runtime passes.
namespace frit::runtime::cuda {
extern "C" {
#define FRIT_CUDA(name, symbol, ...) Result symbol(__VA_ARGS__);
#include "runtime/support/cuda_driver.def"
#undef FRIT_CUDA
}
}  // namespace frit::runtime::cuda
