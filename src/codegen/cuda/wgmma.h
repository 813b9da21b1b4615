#pragma once

#include <string>

#include "schedules/cuda/mma/instructions.h"

namespace frit {

// The `Wgmma` of hopper.cuh for one width, whose left operand is in shared memory or in registers.
std::string print_wgmma(int columns, const cuda::MatrixInstruction &instruction);

}  // namespace frit
