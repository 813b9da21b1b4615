#pragma once

#include <map>

#include "planner/fusion/fusion.h"
#include "planner/kernel.h"
#include "planner/plan.h"

namespace frit {

// Where a concat would be a kernel of its own, has each part written straight to its place in the
// result. A part that no kernel stores gets a copy, if all of those cost less than the concat.
void join_in_place(Graph &graph, const Machine &machine, const std::map<Value, Buffer> &homes,
                   Storage &storage, Grouping &grouping);

}  // namespace frit
