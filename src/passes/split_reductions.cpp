#include "passes/split_reductions.h"

#include <bit>
#include <cmath>
#include <numeric>

#include "ir/compose.h"
#include "ir/rewrite.h"

namespace frit {
namespace {

constexpr int64_t longest_row = 65536;
// With more results than this, there is parallel work enough.
constexpr int64_t few_results = 1024;
constexpr int64_t longest_chunk = 4096;
constexpr int64_t shortest_column = 1024;
constexpr int64_t few_columns = 16384;

// A chunk that divides the row leaves no tail, which would take a kernel of its own.
int64_t chunk_for(int64_t length) {
  for (int64_t chunk = longest_chunk; chunk >= longest_chunk / 8; --chunk) {
    if (length % chunk == 0) {
      return chunk;
    }
  }
  return longest_chunk;
}

// Whether neighbouring results read neighbouring elements, as in the gradient of a bias.
bool sums_columns(const Graph &graph, const Node &node) {
  const auto [source, indices] = view_of(graph, node.operands[0]);
  return node.text("combine") == "add" && node.rank() > 0 && !indices.empty() &&
         indices.back().uses_axis(node.rank() - 1) && !indices.back().uses_axis(node.rank());
}

// First each band of rows, and then the bands: two sums of about equal length. Columns stay
// innermost, so both read memory in order.
std::optional<Value> split_columns(Graph &graph, const Node &node) {
  const Dim length = graph[node.operands[0]].shape.back();
  const int64_t expected = length.constant().value_or(std::min(length.range().max, longest_chunk));
  if (expected < (length.constant() ? shortest_column : longest_chunk) ||
      !always_at_most(element_count(node.shape), few_columns)) {
    return std::nullopt;
  }
  const auto bands =
      static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::sqrt(expected))));
  const Dim height = ceil_divide(length, bands);
  const ElementType wide = is_half(node.type) ? ElementType::f32 : node.type;
  Value columns = node.operands[0];
  if (height * bands != length) {
    Shape after(node.rank() + 1);
    after.back() = max(height * bands - length, 0);
    columns = graph.add(Op::pad, {columns, filled(graph, node.type, {}, 0)},
                        {{"before", Shape(after.size())}, {"after", after}}, node.layer);
  }

  Shape banded = node.shape;
  banded.insert(banded.begin(), bands);
  banded.push_back(height);
  Indices indices = axes_of(banded);
  indices.back() = indices.front() * height + indices.back();
  indices.erase(indices.begin());
  const Value terms = cast(graph, reindex(graph, columns, banded, indices), wide, node.layer);
  const Value sums = graph.add(Op::reduce, {terms}, node.attributes, node.layer);

  std::vector<int> bands_last(node.rank() + 1);
  std::iota(bands_last.begin(), bands_last.end() - 1, 1);
  const Value total =
      graph.add(Op::reduce, {transpose(graph, sums, bands_last)}, node.attributes, node.layer);
  return cast(graph, total, node.type, node.layer);
}

std::optional<Value> split(Graph &graph, const Node &node, Value /*original*/) {
  if (node.op != Op::reduce) {
    return std::nullopt;
  }
  if (const auto total = sums_columns(graph, node) ? split_columns(graph, node) : std::nullopt) {
    return total;
  }
  const int64_t length = graph[node.operands[0]].shape.back().constant().value_or(0);
  const auto combine = op_named(node.text("combine"));
  if (!combine || length <= longest_row ||
      !always_at_most(element_count(node.shape), few_results)) {
    return std::nullopt;
  }
  const auto reduce = [&](Value value) {
    return graph.add(Op::reduce, {value}, node.attributes, node.layer);
  };
  // The partial results go through memory, where a half type would round them.
  const ElementType wide = is_half(node.type) ? ElementType::f32 : node.type;
  const auto part = [&](int64_t start, int64_t extent, const Shape &shape) {
    const Value elements = slice(graph, node.operands[0], node.rank(), start, extent);
    Shape whole = node.shape;
    whole.insert(whole.end(), shape.begin(), shape.end());
    return cast(graph, reshape(graph, elements, whole), wide, node.layer);
  };

  const int64_t chunk = chunk_for(length);
  const int64_t tail = length % chunk;
  Value total = reduce(reduce(part(0, length - tail, {length / chunk, chunk})));
  if (tail != 0) {
    total = graph.add(*combine, {total, reduce(part(length - tail, tail, {tail}))}, {}, node.layer);
  }
  return cast(graph, total, node.type, node.layer);
}

}  // namespace

Graph split_reductions(const Graph &graph) {
  return rewrite(graph, split);
}

}  // namespace frit
