#include "passes/split_reductions.h"

#include "ir/compose.h"
#include "ir/rewrite.h"

namespace frit {
namespace {

constexpr int64_t longest_row = 65536;
// With more results than this, there is parallel work enough.
constexpr int64_t few_results = 1024;
constexpr int64_t longest_chunk = 4096;

// A chunk that divides the row leaves no tail, which would take a kernel of its own.
int64_t chunk_for(int64_t length) {
  for (int64_t chunk = longest_chunk; chunk >= longest_chunk / 8; --chunk) {
    if (length % chunk == 0) {
      return chunk;
    }
  }
  return longest_chunk;
}

std::optional<Value> split(Graph &graph, const Node &node, Value /*original*/) {
  if (node.op != Op::reduce) {
    return std::nullopt;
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
