#pragma once

#include "ir/graph.h"
#include "ir/target.h"

namespace frit {

// [depth, columns] as a view of [panels, depth, width], with the last panel filled up with zeros.
// A column's elements lie together for `run` steps of the depth, which that must divide.
Value through_panels(Graph &graph, Value matrix, int64_t width, int64_t run = 1);

// Adds `contraction` to the graph in the form that a CPU runs fastest, and returns its value.
//
// If `has_weights`, its right operand is known at load, and is packed in panels, or for a 3×3
// convolution perhaps transformed for Winograd's algorithm first. Any other convolution that is a
// matrix product gets its padding in memory, and so reads its patches where they lie.
Value add_cpu_product(Graph &graph, Node contraction, bool has_weights, const Target &target);

}  // namespace frit
