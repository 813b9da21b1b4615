#pragma once

#include <optional>

#include "ir/graph.h"

// How an address moves through memory. It may hold quotients and clamps, so these sample it at the
// nominal sizes: they steer choices, and prove nothing.

namespace frit {

// About how many elements `address`, which is over `extents`, moves for a step along `axis`.
double stride_along(const Dim &address, const Shape &extents, int axis);

// The axis along which it moves least, if it moves at all. The inner of two equal ones.
std::optional<int> fastest_axis(const Dim &address, const Shape &extents);

// Whether it is a row op under Frit's own schedules.
inline bool is_own_row_op(const Node &node) {
  return class_of(node.op) == OpClass::row && !is_user_layer(node.op) &&
         !node.attributes.contains("schedule");
}

// Over the axes of a value of a model's graph: the address in the largest tensor that it is a view
// or a map of. A map that repeats all its operands counts as stored.
Dim main_address(const Graph &graph, Value value);

// The same for the operand of a reduction or a row op. To those, a row op's result lies as its own
// operand does, and a reduction computes even a map that repeats.
Dim rows_address(const Graph &graph, const Node &reader);

// Whether a gather has the same index all along its last axis.
bool takes_whole_rows(const Graph &graph, const Node &gather);

// Whether an image [batch, positions..., channels] lies along its last position, as PyTorch's do.
bool is_planar(const Graph &graph, Value image);

}  // namespace frit
