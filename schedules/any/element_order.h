#pragma once

#include <optional>

#include "ir/graph.h"
#include "ir/index_map.h"

// How the loops of a kernel with no anchor follow its tensors through memory.

namespace frit {

// The addresses in a kernel's results, and then those in its inputs that are not far smaller.
std::vector<Dim> large_addresses(const Graph &kernel);

// The loops in the order in which the first result lies in memory.
Loops in_result_order(const Graph &kernel, const Loops &loops);

// The loop along which a large input lies, if that is not the innermost.
std::optional<int> transposed_loop(const Graph &kernel, const Loops &loops);

// With `loop` as the second innermost.
Loops beside_innermost(const Loops &loops, int loop);

// Whether an address over these loops runs along the second innermost, and jumps along the first.
bool is_transposed(const Dim &address, const Shape &extents);

}  // namespace frit
