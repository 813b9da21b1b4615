#include "schedules/cuda/attention/summarise_masks.h"

#include <cmath>
#include <map>

#include "ir/compose.h"
#include "ir/rewrite.h"
#include "ir/score_ops.h"
#include "schedules/cuda/mma/tensor_cores.h"

namespace frit::cuda {
namespace {

// One row for each square, without those that only repeat others. A square that passes the mask's
// edge repeats its last elements.
Value squares_as_rows(Graph &graph, Value mask) {
  const Indices read = view_of(graph, mask).indices;
  Shape distinct = graph[mask].shape;
  for (int axis = 0; axis < std::ssize(distinct); ++axis) {
    distinct[axis] = varies_along(read, axis) ? distinct[axis] : min(distinct[axis], 1);
  }
  const size_t first = distinct.size() - 2;
  Shape shape = distinct;
  Shape sides;
  for (const size_t axis : {first, first + 1}) {
    shape[axis] = ceil_divide(distinct[axis], mask_square_side);
    sides.emplace_back(std::min<int64_t>(distinct[axis].range().max, mask_square_side));
  }
  shape.push_back(element_count(sides));

  Indices indices = axes_of(shape);
  const Indices inside = unflatten(indices.back(), sides);
  indices.pop_back();
  for (const size_t axis : {first, first + 1}) {
    indices[axis] =
        min(indices[axis] * mask_square_side + inside[axis - first], distinct[axis] - 1);
  }
  return reindex(graph, mask, shape, indices);
}

// One sum tells the three kinds apart: it is 0, the number of elements, or anything else.
Value summary_of(Graph &graph, Value mask, const std::string &layer) {
  const auto equals = [&](Value value, double number) {
    const Node node = graph[value];
    return graph.add(Op::equal, {value, filled(graph, node.type, node.shape, number)}, {}, layer);
  };
  const auto classify = [&](Value value, double hidden, double clear, int otherwise) {
    const auto code = [&, shape = graph[value].shape](auto number) {
      return filled(graph, ElementType::i32, shape, static_cast<int>(number));
    };
    const Value if_seen = graph.add(
        Op::select, {equals(value, clear), code(MaskSquare::clear), code(otherwise)}, {}, layer);
    return graph.add(Op::select, {equals(value, hidden), code(MaskSquare::hidden), if_seen}, {},
                     layer);
  };
  const Value rows = squares_as_rows(graph, mask);
  const auto count = static_cast<int>(graph[rows].shape.back().evaluate({}));
  const Value sums = reduced(graph, classify(rows, -HUGE_VAL, 0, count + 1), "add", layer);

  Shape shape = graph[mask].shape;
  for (Dim &extent : std::span(shape).last(2)) {
    extent = ceil_divide(extent, mask_square_side);
  }
  return broadcast(graph, classify(sums, 0, count, static_cast<int>(MaskSquare::mixed)), shape);
}

bool gains_from_summary(const Graph &graph, const Node &node, const Target &target) {
  if (!is_score_op(node.op) || mask_summary(node)) {
    return false;
  }
  const Shape &scores = graph[node.operands[2]].shape;
  return runs_in_halves(node, graph[node.operands[0]].type, target) &&
         !uniform_value(graph, node.operands[2]) && element_count(scores).range().min > 0 &&
         !always_at_most(max(scores.end()[-1], scores.end()[-2]), mask_square_side);
}

}  // namespace

Graph summarise_masks(const Graph &graph, const Target &target) {
  if (!is_hopper(target)) {
    return graph;
  }
  std::map<std::pair<Value, std::string>, Value> summaries;
  return rewrite(graph, [&](Graph &result, Node node, Value /*original*/) -> std::optional<Value> {
    if (!gains_from_summary(result, node, target)) {
      return std::nullopt;
    }
    // The gradients of keys and values see the mask transposed.
    Value mask = node.operands[2];
    const Indices read = view_of(result, mask).indices;
    const bool is_turned = !read.empty() && read.back().uses_axis(node.rank() - 2);
    mask = is_turned ? matrix_transpose(result, mask) : mask;

    const auto [source, indices] = view_of(result, mask);
    const std::pair key(source, text_of(result[mask].shape) + text_of(indices));
    if (!summaries.contains(key)) {
      summaries.emplace(key, summary_of(result, mask, node.layer));
    }
    node.operands.push_back(is_turned ? matrix_transpose(result, summaries.at(key))
                                      : summaries.at(key));
    return result.add(std::move(node));
  });
}

}  // namespace frit::cuda
