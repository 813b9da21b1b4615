#pragma once

#include "ir/graph.h"

namespace frit {

// Adds the copies and casts without which some kernel could not be written:
//  - Each result is a computed value of its own, or a view of one that its kernel can store
//  through.
//  - A scatter writes into a copy of its data, which nothing else reads.
//  - A scatter that accumulates does so in 32 bits or more.
// An update that changes nothing is dropped.
Graph legalize(const Graph &graph);

}  // namespace frit
