#pragma once

#include <vector>

#include "ir/graph.h"

namespace frit {

// Gives each collective and each wait a block of its own to end. A collective starts as soon as
// those before it have, and is waited for only when a later one needs it or its memory. Then work
// that needs no more than the earlier waits is given the block before the next.
//
// `blocks` gets those of all of these. The other nodes keep theirs.
void overlap_collectives(const Graph &graph, std::vector<int> &blocks);

}  // namespace frit
