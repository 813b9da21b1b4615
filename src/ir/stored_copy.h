#pragma once

#include "ir/graph.h"

namespace frit {

// Whether it is a copy that must reach memory as it stands: no pass drops or moves it. With
// `each_call` too, it is not made at load even if it could be.
inline bool is_stored_copy(const Node &node) {
  return node.attributes.contains("stored");
}

}  // namespace frit
