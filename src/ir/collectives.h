#pragma once

#include "ir/graph.h"

namespace frit {

// Their positions in schema/collectives.h. Each throws for a name that is not there.
int operation_of(const Node &collective);
int combine_of(const Node &collective);

// Whether its result can be written over its operand as that is read.
bool works_in_place(const Node &collective);
// For each node, how many of the waits it comes after. They end in the order that they start.
std::vector<size_t> waits_before(const Graph &graph);

// Of its result. Throws unless it suits its operand.
Shape collective_shape(const Node &collective, const Node &operand);

}  // namespace frit
