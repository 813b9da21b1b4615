#pragma once

#include "ir/graph.h"
#include "target/target.h"

namespace frit::tools {

// ‖actual − expected‖ / ‖expected‖, of tensors with as many elements. It is infinite unless both
// have the same NaNs and infinities in the same places.
double relative_error(const Tensor &actual, const Tensor &expected);

bool has_nan(const Tensor &tensor);

// The error that rounding may explain, given the narrowest floats of a graph and of a precision.
double tolerance_of(const Graph &graph, Precision precision);

// 0, unless the graph quantises what it has computed. A value that is about halfway between two
// codes may then get either, and through a deep model such steps come to as much as the
// quantising's own error.
double requantizing_tolerance(const Graph &graph);

}  // namespace frit::tools
