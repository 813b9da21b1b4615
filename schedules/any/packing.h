#pragma once

#include <functional>
#include <vector>

#include "ir/graph.h"

// What every target's packing of weights shares.

namespace frit {

// [depth, columns] as a view of [panels, depth, width], with the last panel filled up with zeros.
// A column's elements lie together for `run` steps of the depth, which that must divide.
Value through_panels(Graph &graph, Value matrix, int64_t width, int64_t run = 1);

inline bool is_batched(const Node &contraction) {
  return contraction.op == Op::matmul && contraction.rank() > 2;
}

// Whether a right operand is known at load, and repeats no matrix along a batch.
bool is_packable(const Graph &graph, Value right, const std::vector<bool> &known);

// Adds a contraction to the graph in the form that a target runs fastest. If `has_weights`, its
// right operand `is_packable`.
using Packer = std::function<Value(Graph &graph, Node contraction, bool has_weights)>;

// Puts each contraction of a call to `pack`, unless a user's schedule has asked for its panels.
Graph pack_contractions(const Graph &graph, const Packer &pack);

}  // namespace frit
