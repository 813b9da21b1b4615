#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "frontend/builder.h"

namespace frit {

// Each value is spelled as Halide reads a GeneratorParam.
using CustomParameters = std::map<std::string, std::string>;

// Adds a layer that is not Frit's own to its inputs' builder, and gives its outputs.
using CustomOp =
    std::function<std::vector<Array>(const std::vector<Array> &inputs, const CustomParameters &)>;

// By name, which for ONNX is "domain.Op".
using CustomOps = std::map<std::string, CustomOp>;

}  // namespace frit
