#pragma once

#include "ir/graph.h"
#include "kernel/family.h"
#include "kernel/machine.h"

namespace frit {

// Lets the machine's families replace the anchors that they run better as other ops, until none
// does. A layer that has a user's schedule stays whole.
Graph lower(Graph graph, const Machine &machine);

// Lets each family give its ops the operands that they read fastest.
Graph prepare_operands(Graph graph, const Machine &machine, Joining joining);

}  // namespace frit
