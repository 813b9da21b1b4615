#include "passes/regular_gathers.h"

#include <algorithm>
#include <cmath>

#include "ir/compose.h"
#include "ir/rewrite.h"

namespace frit {
namespace {

// Element i of the table as (rise * i + offset) / run, held between its ends; with `position` for
// i.
std::optional<Dim> fitted(const Tensor &table, const Dim &position, int64_t last) {
  constexpr int64_t longest_run = 16;
  const int64_t count = table.size();
  const int64_t first = table.integer(0);
  const int64_t end = table.integer(count - 1);
  const int64_t low = count / 4;
  const int64_t high = count - 1 - low;
  const double slope = (table.real(high) - table.real(low)) / static_cast<double>(high - low);
  if (!(slope > 0 && slope <= static_cast<double>(last)) || first < 0 || end > last ||
      table.integer(low) < first || table.integer(low) > end) {
    return std::nullopt;
  }
  for (int64_t run = 1; run <= longest_run; ++run) {
    const int64_t rise = std::llround(slope * static_cast<double>(run));
    const int64_t least = table.integer(low) * run - rise * low;
    for (int64_t offset = least; offset < least + run; ++offset) {
      int64_t index = 0;
      while (index < count &&
             table.integer(index) ==
                 std::clamp<int64_t>(rise * index + offset, first * run, end * run) / run) {
        ++index;
      }
      if (index == count) {
        return max(min((position * rise + offset) / run, end), first);
      }
    }
  }
  return std::nullopt;
}

std::optional<Value> as_view(Graph &graph, const Node &node, Value /*original*/) {
  if (node.op != Op::gather) {
    return std::nullopt;
  }
  const auto axis = node.integer("axis");
  const auto [source, places] = view_of(graph, node.operands[1]);
  const auto extent = graph[node.operands[0]].shape[axis].constant();
  Indices indices = axes_of(node.shape);
  if (graph[source].op == Op::iota) {
    indices[axis] = graph[source].dim("value").substitute(places);
    const Dim last = graph[node.operands[0]].shape[axis] - 1;
    return always_at_most(0, indices[axis]) && always_at_most(indices[axis], last)
               ? std::optional(reindex(graph, node.operands[0], node.shape, indices))
               : std::nullopt;
  }
  if (graph[source].op != Op::constant || !extent || !always_at_most(4, node.shape[axis]) ||
      element_count(graph[source].shape) != node.shape[axis] ||
      flatten(places, graph[source].shape) != indices[axis]) {
    return std::nullopt;
  }
  const auto index = fitted(graph[source].tensor("value"), indices[axis], *extent - 1);
  if (!index) {
    return std::nullopt;
  }
  indices[axis] = *index;
  return reindex(graph, node.operands[0], node.shape, indices);
}

}  // namespace

Graph view_regular_gathers(const Graph &graph) {
  return rewrite(graph, as_view);
}

}  // namespace frit
