#pragma once

#include "ir/graph.h"

namespace frit {

// Whether it is a copy that must reach memory as it stands: no pass drops or moves it.
inline bool is_stored_copy(const Node &node) {
  return node.attributes.contains("stored");
}

}  // namespace frit
