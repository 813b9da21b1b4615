#pragma once

#include <optional>

#include "frontend/onnx/known_values.h"

namespace frit::onnx {

// One element of a map op, whose result has `type`. It gives nothing, and so leaves the op to run
// time, unless the result is certain to be the one that a kernel would get.
std::optional<Number> evaluate_map(Op op, ElementType type, const Numbers &operands);

}  // namespace frit::onnx
