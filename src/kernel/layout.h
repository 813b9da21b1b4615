#pragma once

#include <map>
#include <optional>

#include "ir/graph.h"
#include "ir/index_map.h"
#include "ir/stored_copy.h"

namespace frit {

// For a value that lies in memory as a view of itself has it, that view. A value with no entry is
// dense and row-major.
using Layouts = std::map<Value, Value>;

// Whether it is a source that an update of its name may write over.
inline bool is_updatable(const Node &node) {
  return node.op == Op::state || node.attributes.contains("writable");
}

// The loops in which a node's kernel produces it. A convolution's run over pixels and filters,
// unless its family has marked it `direct`.
Loops loops_of(const Node &node);

// A view to store `part` through, at the start of a buffer that is longer along an axis. What the
// view has beyond the part is never written.
Node view_with_gaps(const Graph &graph, Value part, const Shape &buffer);

// The strides with which `loops` over a view's operand write the view, dense and row-major; nothing
// if no strides do. A value that is no view stands for itself.
std::optional<Shape> store_strides(const Graph &graph, Value view, const Loops &loops);

// Whether the kernel of a view's source can store it so, with the innermost loop dense.
bool can_store_rows(const Graph &graph, Value view);

// The strides of a view, were its source's elements at `position`; nothing if it has none.
std::optional<Shape> view_strides(const Graph &graph, Value view, const Dim &position);

// The position in a view's memory of each element of its operand; nothing if that is not one to
// one.
std::optional<Dim> store_position(const Graph &graph, Value view);

}  // namespace frit
