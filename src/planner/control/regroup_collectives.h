#pragma once

#include "ir/graph.h"
#include "kernel/machine.h"

namespace frit {

// Joins small collectives that do not need one another into buckets, and splits a large one and the
// matmul beside it into chunks of rows where those would overlap. Every rank must then do the same,
// so this is only for those that are marked `regroups`.
Graph regroup_collectives(Graph graph, const Machine &machine);

}  // namespace frit
