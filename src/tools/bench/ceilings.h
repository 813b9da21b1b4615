#pragma once

#include <map>

#include "harness/work.h"
#include "runtime/support/cuda_memory.h"

namespace frit::tools {

// The most that a device was seen to do in a microsecond.
struct Ceilings {
  double bytes = 0;                   // moved to or from its main memory
  std::map<Unit, double> operations;  // of each unit that could be measured
};

Ceilings measure_processor(int threads);
Ceilings measure_gpu(const runtime::cuda::DeviceMemory &memory);

}  // namespace frit::tools
