#include "schedules/cuda/scatter/lower.h"

#include <algorithm>
#include <numeric>

#include "ir/compose.h"
#include "kernel/layout.h"
#include "schedules/cuda/scatter/unorder_scatters.h"

namespace frit::cuda {
namespace {

// Each place looks at every update, and so the work grows with their number while a chain shrinks.
bool has_long_chains(const Shape &result, const Shape &updates, int axis) {
  constexpr double most_work = 1e7;
  constexpr int shortest_chain = 16;
  const auto extents = static_extents({result[axis]});
  const Dim line = element_count(result) / max(result[axis], 1);
  // What takes as long as a sort, and then as each step of a chain.
  const double sorted_work =
      3e7 + 1e6 * nominal(updates[axis]) / std::max(nominal(result[axis]), 1.0);
  return extents && extents->at(0) > 0 &&
         nominal(line * result[axis] * result[axis]) <= most_work && nominal(line) <= 1 << 16 &&
         updates[axis].range().max >= shortest_chain * extents->at(0) &&
         nominal(element_count(updates) * result[axis]) < std::min(sorted_work, 1e9);
}

// Whether a sort takes less than threads would that each go through all of a line's indices.
bool repays_sort(const Graph &graph, const Node &scatter) {
  const auto axis = scatter.integer("axis");
  const Shape &shape = graph[scatter.operands[1]].shape;
  const Shape distinct = unrepeated_shape(graph, scatter.operands[1]);
  // A thread that went through 16-bit data would need all of it in float32.
  if (scatter.text("combine") != "replace" && distinct.back() != shape.back()) {
    return is_half(scatter.type) || !always_at_most(shape[axis], 16);
  }
  const double lines = nominal(element_count(shape)) / std::max(nominal(shape[axis]), 1.0);
  return lines < 16384 && shape[axis].range().max >= (shape[axis].constant() ? 256 : 4096) &&
         !can_unorder(graph, scatter);
}

// The order that sorts lines of numbers from 0 to `most`. A sort of one line would leave the card
// idle, and it takes less time for each number to count those that come before it.
Value order_of(Graph &graph, Value numbers, const Dim &most, const std::string &layer) {
  constexpr int64_t most_pairs = 170'000'000;
  const auto add = [&](Op op, std::vector<Value> operands, Attributes attributes = {}) {
    return graph.add(op, std::move(operands), std::move(attributes), layer);
  };
  const Shape lines = graph[numbers].shape;
  const Dim &count = lines.back();
  if (always_at_most(count, 2048) || !always_at_most((most + 1) * count, INT32_MAX) ||
      !always_at_most(element_count(lines) * count, most_pairs)) {
    return add(Op::argsort, {numbers}, {{"descending", Dim(0)}, {"most", most}});
  }
  const auto integers = [&](const Dim &value) {
    return iota(graph, ElementType::i32, lines, value);
  };
  const Value positions = integers(axes_of(lines).back());
  const Value keys =
      stored_copy(graph, add(Op::add, {add(Op::multiply, {numbers, integers(count)}), positions}));
  Shape pairs = lines;
  pairs.push_back(count);
  Indices own = axes_of(pairs);
  Indices other = own;
  own.pop_back();
  other.erase(other.end() - 2);
  const Value precedes =
      add(Op::less, {reindex(graph, keys, pairs, other), reindex(graph, keys, pairs, own)});
  const Value ranks =
      add(Op::reduce, {cast(graph, precedes, ElementType::i32, layer)}, {{"combine", "add"}});
  return add(Op::scatter, {positions, ranks, positions},
             {{"axis", Dim(std::ssize(lines) - 1)}, {"combine", "replace"}, {"unordered", Dim(1)}});
}

Value in_order_of_places(Graph &graph, Node scatter) {
  const auto axis = scatter.integer("axis");
  const Shape whole = graph[scatter.operands[1]].shape;
  Shape shape = unrepeated_shape(graph, scatter.operands[1]);
  shape[axis] = whole[axis];
  std::vector<int> axis_last(shape.size());
  std::iota(axis_last.begin(), axis_last.end(), 0);
  std::swap(axis_last[axis], axis_last.back());
  const auto add = [&](Op op, std::vector<Value> operands, Attributes attributes = {}) {
    return graph.add(op, std::move(operands), std::move(attributes), scatter.layer);
  };
  const Value once = reindex(graph, scatter.operands[1], shape, axes_of(shape));
  const Value given =
      cast(graph, transpose(graph, once, axis_last), ElementType::i64, scatter.layer);
  const Shape lines = graph[given].shape;
  const Value extent = iota(graph, lines, scatter.shape[axis]);
  const auto unless_negative = [&](Value value, Value other) {
    return add(Op::select,
               {add(Op::less, {value, filled(graph, ElementType::i64, lines, 0)}), other, value});
  };
  // One that is out of range stays so.
  const Value wrapped = unless_negative(given, add(Op::add, {given, extent}));
  const Value places = cast(graph, add(Op::minimum, {unless_negative(wrapped, extent), extent}),
                            ElementType::i32, scatter.layer);
  const Value order = order_of(graph, places, scatter.shape[axis], scatter.layer);
  const Value sorted = add(Op::gather, {places, order}, {{"axis", Dim(scatter.rank() - 1)}});
  const auto for_each_update = [&](Value value) {
    return broadcast(graph, transpose(graph, stored_copy(graph, value), axis_last), whole);
  };
  scatter.operands[1] = for_each_update(sorted);
  scatter.operands[2] =
      add(Op::gather, {scatter.operands[2], for_each_update(order)}, {{"axis", Dim(axis)}});
  scatter.attributes["grouped"] = Dim(1);
  return graph.add(std::move(scatter));
}

Value as_masked_reductions(Graph &graph, const Node &node) {
  const int axis = static_cast<int>(node.integer("axis"));
  const Shape given = graph[node.operands[1]].shape;
  const auto add = [&](Op op, std::vector<Value> operands, Attributes attributes = {}) {
    return graph.add(op, std::move(operands), std::move(attributes), node.layer);
  };
  // A gather checks the indices, and counts the negative ones from the end.
  const auto positions = [&](const Shape &shape) {
    return iota(graph, ElementType::i32, shape, axes_of(shape)[axis]);
  };
  const Value places =
      add(Op::gather, {positions(node.shape), node.operands[1]}, {{"axis", Dim(axis)}});

  Shape pairs = node.shape;
  pairs.push_back(given[axis]);
  Indices update = axes_of(pairs);
  update[axis] = update.back();
  update.pop_back();
  const Attributes combining = {{"combine", node.text("combine")}};
  const ElementType wide = is_half(node.type) ? ElementType::f32 : node.type;
  const Value identity = add(Op::reduce, {filled(graph, wide, {0}, 0)}, combining);
  const Value terms = add(
      Op::select, {add(Op::equal, {reindex(graph, places, pairs, update), positions(pairs)}),
                   reindex(graph, cast(graph, node.operands[2], wide, node.layer), pairs, update),
                   broadcast(graph, identity, pairs)});
  const Value combined =
      add(op_named(node.text("combine")).value(),
          {cast(graph, node.operands[0], wide, node.layer), add(Op::reduce, {terms}, combining)});
  return as_result(graph, combined, node);
}

}  // namespace

std::optional<Value> lower_scatter(Graph &graph, const Node &node, const Machine & /*machine*/) {
  if (node.op != Op::scatter || node.attributes.contains("grouped") ||
      node.attributes.contains("unordered") || element_count(node.shape) == 0) {
    return std::nullopt;
  }
  if (node.text("combine") != "replace" && node.type != ElementType::boolean &&
      has_long_chains(node.shape, graph[node.operands[1]].shape,
                      static_cast<int>(node.integer("axis")))) {
    return as_masked_reductions(graph, node);
  }
  return repays_sort(graph, node) ? std::optional(in_order_of_places(graph, node)) : std::nullopt;
}

}  // namespace frit::cuda
