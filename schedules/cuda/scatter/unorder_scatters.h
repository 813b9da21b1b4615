#pragma once

#include "ir/graph.h"

namespace frit::cuda {

// A scatter writes in order, since of two updates to one place the later must stand. That leaves a
// GPU one thread a line, which is too few for a prompt's rows of a cache. This marks as `unordered`
// each scatter whose updates may be written all at once: its indices are known to differ, or each
// update has been replaced by the last one that has its index.
Graph unorder_scatters(const Graph &graph);
bool can_unorder(const Graph &graph, const Node &scatter);

}  // namespace frit::cuda
