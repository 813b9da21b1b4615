#pragma once

#include <map>

#include "cli/bench/work.h"
#include "runtime/support/cuda_memory.h"

namespace frit::cli {

// The most that a device was seen to do in a microsecond.
struct Ceilings {
  double bytes = 0;                   // moved to or from its main memory
  std::map<Unit, double> operations;  // of each unit that could be measured
};

// With as many threads as an artifact uses.
Ceilings measure_processor();
Ceilings measure_gpu(const runtime::cuda::DeviceMemory &memory);

}  // namespace frit::cli
