#pragma once

#include "ir/graph.h"

namespace frit {

// A copy that fusion leaves in memory, row-major, with nothing broadcast. It is for where the
// layout matters more than the planner's costs can tell.
Value stored_copy(Graph &graph, Value value);

// Whether it is a copy that must reach memory as it stands: no pass drops or moves it. With
// `each_call` too, it is not made at load even if it could be.
inline bool is_stored_copy(const Node &node) {
  return node.attributes.contains("stored");
}

}  // namespace frit
