#pragma once

#include "ir/graph.h"

namespace frit {

// Spells out each attention that does not fit the attention kernel.
Graph decompose_attention(const Graph &graph);

}  // namespace frit
