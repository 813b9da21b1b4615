#pragma once

#include <optional>

#include "ir/graph.h"
#include "kernel/fused_group.h"
#include "kernel/fusion.h"

namespace frit::cuda {

// A long sum down the rows that a contraction makes, or down any map of them, as a sum of strip
// sums. A norm's statistics are such, as are the gradients of its scale and of a bias. Nothing for
// any other reduction.
std::optional<Value> by_strips(Graph &graph, const Node &reduce, const Machine &machine);

// Whether the templates of the one group's contraction can make the other group's strip sums.
bool takes_strip_sums(const Graph &graph, const FusedGroup &contraction, const FusedGroup &sums,
                      const Machine &machine);

inline bool has_strip_sums(const Fusion &contraction) {
  return !contraction.kernel->nodes_of(Op::reduce).empty();
}

}  // namespace frit::cuda
