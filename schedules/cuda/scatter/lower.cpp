#include "schedules/cuda/scatter/lower.h"

#include "ir/compose.h"

namespace frit::cuda {
namespace {

// Each place looks at every update, and so the work grows with their number while a chain shrinks.
bool has_long_chains(const Shape &result, const Shape &updates, int axis) {
  constexpr double most_work = 1e7;
  constexpr int shortest_chain = 16;
  const auto extents = static_extents({result[axis]});
  const Dim line = element_count(result) / max(result[axis], 1);
  return extents && extents->at(0) > 0 &&
         nominal(line * result[axis] * result[axis]) <= most_work && nominal(line) <= 1 << 16 &&
         updates[axis].range().max >= shortest_chain * extents->at(0) &&
         nominal(element_count(updates) * result[axis]) < 1 << 30;
}

}  // namespace

std::optional<Value> lower_scatter(Graph &graph, const Node &node, const Machine & /*machine*/) {
  if (node.op != Op::scatter || node.text("combine") == "replace" ||
      node.type == ElementType::boolean) {
    return std::nullopt;
  }
  const int axis = static_cast<int>(node.integer("axis"));
  const Shape given = graph[node.operands[1]].shape;
  if (!has_long_chains(node.shape, given, axis) || element_count(node.shape) == 0) {
    return std::nullopt;
  }
  const auto add = [&](Op op, std::vector<Value> operands, Attributes attributes = {}) {
    return graph.add(op, std::move(operands), std::move(attributes), node.layer);
  };
  // A gather checks the indices, and counts the negative ones from the end.
  const auto positions = [&](const Shape &shape) {
    return graph.add({Op::iota, ElementType::i32, shape, {}, {{"value", axes_of(shape)[axis]}}});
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
  return cast(graph, combined, node.type, node.layer);
}

}  // namespace frit::cuda
