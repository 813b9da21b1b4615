#pragma once

#include <memory>

#include "runtime/support/cuda_memory.h"
#include "runtime/transport.h"

namespace frit::runtime::cuda {

// Runs on a stream of its own. It takes the library that the process has, which made
// `options.nccl`.
std::unique_ptr<Transport> nccl_transport(const DeviceMemory &memory, const frit_options &options);

}  // namespace frit::runtime::cuda
