#pragma once

#include "runtime/program.h"
#include "runtime/shapes.h"
#include "runtime/support/cuda_driver.h"

namespace frit::runtime::cuda {

// The copy engine's description of `buffer`, at one call's shapes.
EncodedMap encode(const TensorMap &map, const Values &values, void *buffer);

}  // namespace frit::runtime::cuda
