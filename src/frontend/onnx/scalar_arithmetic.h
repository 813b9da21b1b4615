#pragma once

#include <optional>

#include "frontend/onnx/known_values.h"

namespace frit::onnx {

std::optional<Dim> as_whole(const Number &number);

// One element of a map op, whose result has `type`. It gives nothing, and so leaves the op to run
// time, unless the result is certain to be the one that a kernel would get.
std::optional<Number> evaluate_map(Op op, ElementType type, const Numbers &operands);

// The same for the `floor` or the `ceil` of a division of floats, which itself is no whole number.
std::optional<Number> rounded_quotient(Op op, ElementType type, const Number &dividend,
                                       const Number &divisor);

}  // namespace frit::onnx
