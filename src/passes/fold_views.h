#pragma once

#include "ir/graph.h"

namespace frit {

// Makes each chain of views one view, and drops the views that change nothing.
Graph fold_views(const Graph &graph);

}  // namespace frit
