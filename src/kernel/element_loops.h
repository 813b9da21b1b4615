#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"
#include "ir/index_map.h"

// The loops over a kernel's results. A family may split, reorder and merge them.

namespace frit {

// The loops of a kernel with no anchor. Axes are split wherever an index would divide them, and
// merged wherever that adds no division, so the innermost loop is as long and as dense as it can
// be.
Loops element_loops(const Graph &kernel);

// Every integer that a kernel works out from the result's element that it is at. With `least`, only
// the addresses in tensors that have that share of the result's elements, or more.
std::vector<Dim> index_expressions(const Graph &kernel, double least = 0);

// Loop k of the result is loop `order[k]`.
Loops reordered(const Loops &loops, const std::vector<int> &order);

// With loop `outer` and the next as one, unless the kernel could then not store its results by
// strides, or `expressions`, which are over the result's axes, would divide more.
std::optional<Loops> merged(const Graph &kernel, const Loops &loops, size_t outer,
                            const std::vector<Dim> &expressions);
// The same wherever it can be done among the first `count` loops.
Loops all_merged(const Graph &kernel, Loops loops, size_t count,
                 const std::vector<Dim> &expressions);

}  // namespace frit
