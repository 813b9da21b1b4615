#pragma once

#include <map>
#include <string>

#include "frontend/custom_ops.h"

namespace frit {

// Runs the FRIT_MODEL of the generator that was loaded. `dims` override the ranges that it
// declares.
Model run_generator(const std::map<std::string, Range> &dims, const CustomOps &layers);

}  // namespace frit
