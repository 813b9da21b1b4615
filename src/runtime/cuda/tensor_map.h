#pragma once

#include "runtime/shapes.h"
#include "runtime/support/cuda_driver.h"
#include "schema/program.h"

namespace frit::runtime::cuda {

// TMA's description of `buffer`, at one call's shapes.
EncodedMap encode(const TensorMap &map, const Values &values, void *buffer);

}  // namespace frit::runtime::cuda
