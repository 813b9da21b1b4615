#pragma once

#include <functional>
#include <string_view>

#include "ir/graph.h"

namespace frit {

// Sees the graph after each pass. A pass may run more than once.
using PassObserver = std::function<void(std::string_view pass, const Graph &)>;

// Runs every pass, and verifies the graph after each. It knows no target and no weight's value.
Graph optimize(Graph graph, const PassObserver &observe = {});

// The few of those passes that ops need which were added later, to fuse as the others do.
Graph tidy(Graph graph);

}  // namespace frit
