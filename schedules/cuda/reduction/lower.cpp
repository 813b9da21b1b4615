#include "schedules/cuda/reduction/lower.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "ir/compose.h"
#include "ir/rewrite.h"
#include "ir/stored_copy.h"
#include "kernel/strides.h"
#include "kernel/strip_sums.h"
#include "passes/access.h"
#include "passes/decompose.h"
#include "schedules/any/split_reductions.h"
#include "schedules/cuda/gemm/strip_sums.h"
#include "schedules/cuda/reduction/choose.h"
#include "schedules/cuda/reduction/own_statistics.h"

namespace frit::cuda {
namespace {

// A block that takes fewer rows side by side than this reads parts of lines of the cache.
constexpr double narrowest_block = 64;
constexpr double block_elements = most_kept * most_row_threads;
// Several such blocks fit on a multiprocessor, so that some load while others add.
constexpr double part_elements = block_elements / 4;

bool fits_a_block(const Rows &rows, const Machine &machine) {
  if (rows.across > 1) {
    return rows.length * std::min(rows.across, narrowest_block / 2) <= block_elements;
  }
  const bool has_idle_cores = rows.count < machine.cores / 2.0;
  return rows.length <= (has_idle_cores ? block_elements / 2 : block_elements);
}

int64_t parts_for(const Dim &length, Rows rows, const Machine &machine) {
  // The rows of a batch that may be of any size are more often many than few.
  constexpr int64_t likely_length = 4096;
  if (rows.across > 1 && length.range().max >= likely_length) {
    rows.length = std::max<double>(rows.length, length.constant() ? 0 : likely_length);
  }
  const double elements = rows.length * std::min(rows.across, narrowest_block);
  const double blocks = rows.elements() / std::max(elements, 1.0);
  if (elements <= block_elements || blocks >= 8.0 * machine.cores) {
    return 1;
  }
  return static_cast<int64_t>(std::ceil(elements / part_elements));
}

// A reduction of the totals of partial results takes those itself, if a block can.
std::optional<Value> with_earlier_stage(Graph &graph, const Node &node) {
  const Node earlier = graph[node.operands[0]];
  if (earlier.op != Op::reduce || earlier.attributes != node.attributes ||
      !is_partial(graph[view_of(graph, earlier.operands[0]).source])) {
    return std::nullopt;
  }
  Shape shape = earlier.shape;
  shape.back() = shape.back() * graph[earlier.operands[0]].shape.back();
  if (!always_at_most(shape.back(), static_cast<int64_t>(part_elements))) {
    return std::nullopt;
  }
  Attributes attributes = node.attributes;
  attributes["reordered"] = Dim(1);
  const Value parts = matrix_transpose(graph, earlier.operands[0]);
  return graph.add(Op::reduce, {reshape(graph, parts, shape)}, attributes, node.layer);
}

// The norm or softmax whose rows, after any maps, are the depth of this contraction.
std::optional<Value> rows_behind(const Graph &graph, const Node &contraction) {
  const Shape &shape = graph[contraction.operands[0]].shape;
  Access access(graph, contraction.operands[0]);
  while (class_of(access.node().op) == OpClass::map) {
    access = access.operand(0);
  }
  const bool is_depth = class_of(access.node().op) == OpClass::row &&
                        access.indices().back() == axes_of(shape).back();
  return is_depth ? std::optional(access.value()) : std::nullopt;
}

}  // namespace

Graph gather_rows(const Graph &graph, const Machine & /*machine*/, Joining /*joining*/) {
  constexpr double many_elements = 1 << 19;
  std::set<Value> wanted;
  for (Value value = 0; value < graph.size(); ++value) {
    if (class_of(graph[value].op) == OpClass::contraction) {
      wanted.insert(rows_behind(graph, graph[value]).value_or(-1));
    }
  }
  return rewrite(graph, [&](Graph &result, Node node, Value original) -> std::optional<Value> {
    if (!wanted.contains(original) || node.attributes.contains("schedule") ||
        nominal(element_count(node.shape)) < many_elements) {
      return std::nullopt;
    }
    if (stride_along(address_of(result, node.operands[0]), node.shape, node.rank() - 1) <= 1) {
      return std::nullopt;
    }
    node.operands[0] = stored_copy(result, node.operands[0]);
    return result.add(std::move(node));
  });
}

std::optional<Value> lower_rows(Graph &graph, const Node &node, const Machine &machine) {
  const bool is_row_op = class_of(node.op) == OpClass::row;
  if (!(is_row_op || node.op == Op::reduce)) {
    return std::nullopt;
  }
  if (is_strip_sum(node)) {
    return std::nullopt;
  }
  if (is_partial(node)) {
    return about_own_statistic(graph, node);
  }
  const Rows rows = rows_of(graph, node);
  if (is_row_op) {
    return rows.is_scattered || !fits_a_block(rows, machine) ? decompose(graph, node)
                                                             : std::nullopt;
  }
  if (const auto summed = by_strips(graph, node, machine)) {
    return summed;
  }
  if (const auto joined = with_earlier_stage(graph, node)) {
    return joined;
  }
  if (const auto folded = as_maps(graph, node)) {
    return folded;
  }
  if (rows.is_scattered) {
    return reduce_in_memory_order(graph, node);
  }
  const int64_t parts = parts_for(graph[node.operands[0]].shape.back(), rows, machine);
  return parts > 1 ? std::optional(split_reduction(graph, node, rows, parts))
                   : about_own_statistic(graph, node);
}

}  // namespace frit::cuda
