#include "schedules/cuda/scatter/unorder_scatters.h"

#include <map>

#include "ir/compose.h"
#include "ir/rewrite.h"

namespace frit::cuda {
namespace {

// Up to the first, order costs less than finding repeats would. Past the second, so it does again.
constexpr int64_t fewest_updates = 8;
constexpr int64_t most_compared = 65536;

// How much `value` at `indices` grows with each step along `axis` of `shape`, if that is fixed.
std::optional<int64_t> step_of(const Graph &graph, Value value, const Indices &indices,
                               const Shape &shape, int axis, int depth = 0) {
  constexpr int deepest = 8;
  const Node &node = graph[value];
  const auto of_operand = [&](size_t operand, const Indices &at) {
    return step_of(graph, node.operands[operand], at, shape, axis, depth + 1);
  };
  if (!varies_along(indices, axis)) {
    return 0;
  }
  if (node.op == Op::iota) {
    const Dim position = node.dim("value").substitute(indices);
    Indices next = axes_of(shape);
    next[axis] = next[axis] + 1;
    return (position.substitute(next) - position).constant();
  }
  if (node.op == Op::reindex && depth < deepest) {
    return of_operand(0, substitute(node.dims("indices"), indices));
  }
  if (node.op == Op::check && depth < deepest) {
    // An index that is refused may have been moved past the end, where it writes nothing.
    const Node &checked = graph[node.operands[0]];
    const bool is_moved = checked.op == Op::select && checked.operands[0] == node.operands[1];
    return step_of(graph, is_moved ? checked.operands[1] : node.operands[0], indices, shape, axis,
                   depth + 1);
  }
  if (node.op == Op::add && depth < deepest) {
    const auto left = of_operand(0, indices);
    const auto right = of_operand(1, indices);
    return left && right ? std::optional(*left + *right) : std::nullopt;
  }
  return std::nullopt;
}

// For each of a vector of indices into `extent` places, the position of the last that equals it.
Value last_of_equals(Graph &graph, Value indices, const Dim &extent, const std::string &layer) {
  const Dim count = graph[indices].shape[0];
  const Shape pairs = {count, count};
  const Indices axes = axes_of(pairs);
  const auto add = [&](Op op, std::vector<Value> operands) {
    return graph.add(op, std::move(operands), {}, layer);
  };
  const Value wide = cast(graph, indices, ElementType::i64, layer);
  const Value is_negative = add(Op::less, {wide, filled(graph, ElementType::i64, {count}, 0)});
  const Value places =
      add(Op::select, {is_negative, add(Op::add, {wide, iota(graph, {count}, extent)}), wide});
  const Value is_equal = add(Op::equal, {reindex(graph, places, pairs, {axes[0]}),
                                         reindex(graph, places, pairs, {axes[1]})});
  const Value positions =
      add(Op::select, {is_equal, iota(graph, pairs, axes[1]), iota(graph, pairs, axes[0])});
  return reduced(graph, positions, "maximum", layer);
}

// With no more updates than places, an index from the end cannot meet one from the start.
bool has_rising_indices(const Graph &graph, const Node &scatter) {
  const int axis = static_cast<int>(scatter.integer("axis"));
  const Shape &shape = graph[scatter.operands[1]].shape;
  return step_of(graph, scatter.operands[1], axes_of(shape), shape, axis) == 1 &&
         always_at_most(shape[axis], scatter.shape[axis]);
}

}  // namespace

bool can_unorder(const Graph &graph, const Node &scatter) {
  const auto axis = scatter.integer("axis");
  const Shape &shape = graph[scatter.operands[1]].shape;
  if (scatter.text("combine") != "replace" || scatter.attributes.contains("grouped") ||
      scatter.attributes.contains("unordered") || always_at_most(shape[axis], fewest_updates) ||
      element_count(shape) == 0) {
    return false;
  }
  Indices line(shape.size());
  line[axis] = axes_of(shape)[axis];
  const Indices read = view_of(graph, scatter.operands[1]).indices;
  const bool has_one_line = substitute(read, line) == read;
  return has_rising_indices(graph, scatter) ||
         (has_one_line && always_at_most(shape[axis], most_compared) &&
          element_count(shape).range().min > 0);
}

Graph unorder_scatters(const Graph &graph) {
  std::map<std::pair<Value, std::string>, Value> lasts;  // by indices and extent
  return rewrite(graph, [&](Graph &result, Node node, Value /*original*/) -> std::optional<Value> {
    if (node.op != Op::scatter || !can_unorder(result, node)) {
      return std::nullopt;
    }
    const int axis = static_cast<int>(node.integer("axis"));
    const Value indices = node.operands[1];
    const Shape shape = result[indices].shape;
    const Dim &count = shape[axis];
    const Dim &extent = node.shape[axis];
    if (!has_rising_indices(result, node)) {
      const std::pair key(indices, extent.text());
      if (!lasts.contains(key)) {
        Indices along(shape.size());
        along[axis] = axes_of({count})[0];
        lasts[key] =
            last_of_equals(result, reindex(result, indices, {count}, along), extent, node.layer);
      }
      const Value last = reindex(result, lasts.at(key), shape, {axes_of(shape)[axis]});
      node.operands[2] =
          result.add(Op::gather, {node.operands[2], last}, {{"axis", Dim(axis)}}, node.layer);
    }
    node.attributes["unordered"] = Dim(1);
    return result.add(std::move(node));
  });
}

}  // namespace frit::cuda
