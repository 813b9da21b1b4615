#pragma once

#include "frontend/onnx/ops/common.h"

// What ONNX's quantised ops share with ONNX Runtime's. Each is spelled in plain ops, in which the
// kernel families find the codes again.

namespace frit::onnx {

// A scale or a zero point, with one value for all of `x`, for each index of `axis`, or for each
// block along it; as an array that broadcasts to `x`.
Array spread(const Array &values, const Array &x, int64_t axis, int64_t block = 0);
// A vector for the left operand of a matmul has one value a row.
Array for_rows(const Array &values);

// The zero point at that input. A list of equal ones is compiled in as one number, and none is 0.
Array zero_point(const Call &call, size_t index, ElementType type);
// Integers as i32, and floats as f32.
Array centred(const Array &x, const Array &zero);
// In the zero point's type. The rounding comes before the zero point, which would change a tie.
Array quantized(const Array &scaled, const Array &zero);

// The exact sums of the inputs at these positions, each less the zero point at the next.
Array integer_matmul(const Call &call, size_t left, size_t left_zero, size_t right,
                     size_t right_zero);

struct DynamicallyQuantized {
  Array values;
  Array scale;
  Array zero;
};
// As DynamicQuantizeLinear, with a scale of 1 where all is 0.
DynamicallyQuantized quantize_dynamically(const Array &x);

}  // namespace frit::onnx
