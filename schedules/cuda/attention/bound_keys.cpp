#include "schedules/cuda/attention/bound_keys.h"

#include <cmath>
#include <map>

#include "ir/compose.h"
#include "ir/rewrite.h"
#include "schedules/cuda/mma/tensor_cores.h"

namespace frit::cuda {
namespace {

bool is_cache(const Graph &graph, Value keys) {
  while (graph[keys].op == Op::reindex || graph[keys].op == Op::cast ||
         graph[keys].op == Op::copy) {
    keys = graph[keys].operands[0];
  }
  return graph[keys].op == Op::state || graph[keys].op == Op::scatter;
}

// The kernels for a few queries look at the mask before they read keys, which will do if it is
// short.
bool skips_unaided(const Node &attention, const Dim &keys, const Target &target) {
  const Dim &queries = attention.shape.rbegin()[1];
  return runs_in_halves(attention, attention.type, target) && queries.constant() &&
         always_at_most(queries, 8) && always_at_most(keys, 2048);
}

// The mask as a matrix, without the rows that only repeat others.
Value distinct_rows(Graph &graph, Value mask) {
  Shape shape = graph[mask].shape;
  const Indices indices = view_of(graph, mask).indices;
  for (int axis = 0; axis + 1 < std::ssize(shape); ++axis) {
    shape[axis] = varies_along(indices, axis) ? shape[axis] : min(shape[axis], 1);
  }
  const Dim rows = element_count({shape.begin(), shape.end() - 1});
  return reshape(graph, reindex(graph, mask, shape, axes_of(shape)), {rows, shape.back()});
}

Value end_of_seen_keys(Graph &graph, Value mask, const std::string &layer) {
  const Value rows = distinct_rows(graph, mask);
  const Node matrix = graph[rows];
  const Value is_hidden =
      graph.add(Op::equal, {rows, filled(graph, matrix.type, matrix.shape, -HUGE_VAL)}, {}, layer);
  const Value ends = graph.add(
      {Op::iota, ElementType::i32, matrix.shape, {}, {{"value", axes_of(matrix.shape)[1] + 1}}});
  // A query that sees nothing still takes in a block, and finds that out.
  Value end = graph.add(
      Op::select, {is_hidden, filled(graph, ElementType::i32, matrix.shape, 1), ends}, {}, layer);
  while (graph[end].rank() > 0) {
    end = graph.add(Op::reduce, {end}, {{"combine", "maximum"}}, layer);
  }
  return end;
}

}  // namespace

Graph bound_keys(const Graph &graph, const Target &target) {
  std::map<Value, Value> ends;  // by mask
  return rewrite(graph, [&](Graph &result, Node node, Value /*original*/) -> std::optional<Value> {
    constexpr int64_t widest_block = 128;
    if (node.op != Op::attention || node.operands.size() != 4) {
      return std::nullopt;
    }
    const Value mask = node.operands[3];
    const Dim keys = result[mask].shape.back();
    if (!is_cache(result, node.operands[1]) || skips_unaided(node, keys, target) ||
        always_at_most(keys, widest_block)) {
      return std::nullopt;
    }
    if (!ends.contains(mask)) {
      ends.emplace(mask, end_of_seen_keys(result, mask, node.layer));
    }
    node.operands.push_back(ends.at(mask));
    return result.add(std::move(node));
  });
}

}  // namespace frit::cuda
