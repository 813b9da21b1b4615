#pragma once

#include "ir/graph.h"

namespace frit {

// Their positions in schema/collectives.h. Each throws for a name that is not there.
int operation_of(const Node &collective);
int combine_of(const Node &collective);

// Of its result. Throws unless it suits its operand.
Shape collective_shape(const Node &collective, const Node &operand);

}  // namespace frit
