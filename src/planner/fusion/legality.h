#pragma once

#include "kernel/family.h"
#include "kernel/layout.h"
#include "planner/fusion/group.h"

// Why a fusion cannot be done. These say nothing of whether it pays.

namespace frit {

// The data of the scatters, which find it in their own output's memory.
std::set<Value> scattered_into(const Graph &graph);

// Whether `producer` can be computed afresh wherever it is read, and never stored.
Refusal check_inlining(const Graph &graph, const FusedGroup &producer, bool must_be_stored);

// Whether `consumer` can run in the loops of `producer`, on each element as it is made. It has no
// anchor, or else one that a family runs beside that of `producer`. Of two reductions, the second
// may need the first's result all along its row.
Refusal check_epilogue(const Graph &graph, const FusedGroup &producer, const FusedGroup &consumer,
                       const Layouts &layouts, const Machine &machine);

// Whether a group that a fusion would make can be compiled.
Refusal check_group(const Graph &graph, const FusedGroup &group);

}  // namespace frit
