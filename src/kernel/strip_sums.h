#pragma once

#include "ir/graph.h"
#include "ir/index_map.h"

// A `reduce` with `strip` adds up a few neighbouring rows of a matrix, column by column. It may run
// in the epilogue of the contraction that makes those rows, so that they are not read again. Its
// shape is that of the contraction's loops, with strips in place of rows.

namespace frit {

inline bool is_strip_sum(const Node &node) {
  return node.op == Op::reduce && node.attributes.contains("strip");
}

// Whether an output of a kernel is one that its contraction's epilogue makes.
bool is_epilogue_sum(const Graph &kernel, Value output);

// The terms of each strip of `height` rows, as a last axis: which of the contraction's results.
Loops strips_of(const Node &contraction, const Dim &height);

// The same loops as the contraction's own: which term of the sum each of its results gives.
Loops terms_of(const Graph &graph, const Node &sum);

// Whether an anchor dictates a kernel's loops in place of one that was found before it.
inline bool displaces(const Node &anchor, const Node &found) {
  return !is_strip_sum(anchor) && (anchor.op != Op::matmul || is_strip_sum(found));
}

}  // namespace frit
