#pragma once

#include <optional>

#include "ir/graph.h"

namespace frit {

// Adds the definition of a named layer (softmax, a norm, GELU or attention) in simpler ops, and
// returns its result. Nothing for any other op. `node` reads values of `graph`, and must not be a
// reference into it. Half types are widened to f32 for the length of the layer.
std::optional<Value> decompose(Graph &graph, const Node &node);

// Whether one kernel can do an attention, which keeps a query and a row of the result close by.
bool fits_attention_kernel(ElementType type, const Dim &depth, const Dim &width);

}  // namespace frit
