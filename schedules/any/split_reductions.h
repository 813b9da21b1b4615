#pragma once

#include <optional>

#include "ir/graph.h"

// Reductions and scans in stages, so that a few long rows give parallel work enough. Partial
// results are combined in a fixed order. Each function adds to `graph`, and returns what stands for
// `node`.

namespace frit {

// The operand of a reduction, a row op or a scan as (outer, reduced, inner), at the nominal sizes.
struct Rows {
  double count = 0;
  double length = 0;
  // How many neighbouring rows read neighbouring memory. With 1, a row's own elements do.
  double across = 1;
  // Whether a row is in pieces that no stride walks in order, as a group norm's is in an image
  // whose channels are last.
  bool is_scattered = false;

  double elements() const { return count * length; }
};

Rows rows_of(const Graph &graph, const Node &node);

// Whether it is a reduction's first stage, whose results another adds up.
inline bool is_partial(const Node &node) {
  return node.attributes.contains("partial");
}

// Reduces scattered rows in the order of their memory.
Value reduce_in_memory_order(Graph &graph, const Node &node);

// Folds a few terms that lie apart, as in a pool's gradient, by maps, which take vectors.
std::optional<Value> as_maps(Graph &graph, const Node &node);

// Reduces about `parts` parts of each row, and then those.
Value split_reduction(Graph &graph, const Node &node, const Rows &rows, int64_t parts);

// The matmul's unrounded result, from operands whose first axis is of shares of its depth.
Value sum_of_shares(Graph &graph, const std::vector<Value> &operands, const Node &matmul);

// Split-K: multiplies about `parts` shares of a fixed depth as a batch, and adds them up. If it
// `pads` the depth to whole shares, which takes a copy, no product is left for a tail.
Value split_depth(Graph &graph, Node matmul, int64_t parts, bool pads = false);

// A matmul as a reduction, whose rows are its results.
Value as_sum_of_products(Graph &graph, const Node &matmul);

// A pool as a reduction, if its windows are so long that it has few results and little overlap.
std::optional<Value> reduce_long_windows(Graph &graph, const Node &pool);

// Scans each segment of that length by itself, and combines it with the total of those before it,
// which is made in `wide`.
Value split_scan(Graph &graph, const Node &node, int64_t segment, ElementType wide);

}  // namespace frit
