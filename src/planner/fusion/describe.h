#pragma once

#include <vector>

#include "planner/fusion/fusion.h"
#include "planner/plan.h"

namespace frit {

// One launch a group, with what `frit explain` says of it filled in and nothing else.
std::vector<Launch> describe_groups(const Graph &graph, const Grouping &grouping);

Boundary describe_cut(const Graph &graph, const Grouping &grouping, const Cut &cut);

}  // namespace frit
