#pragma once

#include <string>

#include "schema/types.h"

namespace frit {

// The `Wgmma` of hopper.cuh for one width, whose left operand is in shared memory or in registers.
std::string print_wgmma(int columns, ElementType operands);

}  // namespace frit
