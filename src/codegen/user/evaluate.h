#pragma once

#include <vector>

#include "ir/graph.h"

namespace frit {

// The reference's value of a graph that is one user's layer of its inputs, with fixed shapes.
//
// It is the layer's algorithm alone, as Halide runs it: unfused, unscheduled, in strict arithmetic
// and with the C library's functions. Floats are doubles, unless the layer is written for float
// alone. They come and go as f64 tensors.
Tensor evaluate_user_layer(const Graph &graph, const std::vector<Tensor> &operands);

}  // namespace frit
