#pragma once

#include "ir/graph.h"
#include "kernel/machine.h"

namespace frit::cuda {

// How many passes `radix_sort` takes.
int radix_passes(const Graph &graph, const Node &argsort);

// An `argsort` of elements of up to 32 bits, from their lowest digit to their highest. A pass
// ranks each segment's equal digits, scans their counts, and scatters what is left of each key
// with its position.
Value radix_sort(Graph &graph, const Node &argsort, const Machine &machine);

}  // namespace frit::cuda
