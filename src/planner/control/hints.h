#pragma once

#include "ir/graph.h"

namespace frit {

// Puts its bound in the place of each size that only saves work, so that no call reads it.
Graph without_hints(const Graph &graph);

}  // namespace frit
