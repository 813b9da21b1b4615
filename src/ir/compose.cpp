#include "ir/compose.h"

#include <algorithm>
#include <numeric>

#include "ir/error.h"

namespace frit {

Value reindex(Graph &graph, Value source, Shape shape, Indices indices) {
  if (graph[source].op == Op::reindex && indices.size() == graph[source].shape.size()) {
    indices = substitute(graph[source].dims("indices"), indices);
    source = graph[source].operands[0];
  }
  const Node &node = graph[source];
  if (node.shape.size() == indices.size() && keeps_layout(indices, shape, node.shape)) {
    if (shape == node.shape) {
      return source;
    }
    // One spelling for every reshape, whichever views it was made of.
    indices = unflatten(flatten(axes_of(shape), shape), node.shape);
  }
  return graph.add({.op = Op::reindex,
                    .type = node.type,
                    .shape = std::move(shape),
                    .operands = {source},
                    .attributes = {{"indices", std::move(indices)}}});
}

Value reshape(Graph &graph, Value source, const Shape &shape) {
  const Shape &from = graph[source].shape;
  if (element_count(from) != element_count(shape)) {
    fail("cannot reshape {} to {}: they have {} and {} elements", text_of(from), text_of(shape),
         element_count(from).text(), element_count(shape).text());
  }
  return reindex(graph, source, shape, unflatten(flatten(axes_of(shape), shape), from));
}

Value transpose(Graph &graph, Value source, const std::vector<int> &permutation) {
  const Shape &from = graph[source].shape;
  std::vector<int> sorted = permutation;
  std::ranges::sort(sorted);
  for (size_t axis = 0; axis < std::max(sorted.size(), from.size()); ++axis) {
    if (sorted.size() != from.size() || sorted[axis] != static_cast<int>(axis)) {
      fail("{} is not a permutation of the axes of {}",
           text_of(Shape(permutation.begin(), permutation.end())), text_of(from));
    }
  }
  Shape shape;
  Indices indices(from.size());
  for (const int axis : permutation) {
    indices[axis] = Dim::axis(static_cast<int>(shape.size()), from[axis]);
    shape.push_back(from[axis]);
  }
  return reindex(graph, source, shape, indices);
}

Value matrix_transpose(Graph &graph, Value matrices) {
  std::vector<int> order(graph[matrices].rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.back(), order.rbegin()[1]);
  return transpose(graph, matrices, order);
}

Value broadcast(Graph &graph, Value source, const Shape &shape) {
  const Shape &from = graph[source].shape;
  const int added = static_cast<int>(shape.size()) - static_cast<int>(from.size());
  Indices indices;
  for (const Dim &extent : from) {
    const int axis = added + static_cast<int>(indices.size());
    if (added < 0 || (extent != 1 && extent != shape[axis])) {
      fail("cannot broadcast {} to {}", text_of(from), text_of(shape));
    }
    indices.push_back(Dim::axis(axis, extent));
  }
  return reindex(graph, source, shape, indices);
}

Value slice(Graph &graph, Value source, int axis, const Dim &start, const Dim &extent,
            int64_t step) {
  Shape shape = graph[source].shape;
  shape.at(axis) = extent;
  Indices indices = axes_of(shape);
  indices[axis] = start + indices[axis] * step;
  return reindex(graph, source, shape, indices);
}

Value padded(Graph &graph, Value value, const Shape &before, const Shape &after,
             std::string layer) {
  const Shape none(before.size());
  if (before == none && after == none) {
    return value;
  }
  return graph.add(Op::pad, {value, filled(graph, graph[value].type, {}, 0)},
                   {{"before", before}, {"after", after}}, std::move(layer));
}

Value constant(Graph &graph, Tensor value) {
  Node node{.op = Op::constant, .type = value.type(), .shape = shape_of(value)};
  node.attributes.emplace("value", std::move(value));
  return graph.add(std::move(node));
}

Value filled(Graph &graph, ElementType type, const Shape &shape, double value) {
  // `shape` may lie in the graph, which is about to grow.
  Shape copy = shape;
  return reindex(graph, constant(graph, Tensor::scalar(type, value)), std::move(copy), {});
}

Value iota(Graph &graph, Shape shape, Dim value) {
  return iota(graph, ElementType::i64, std::move(shape), std::move(value));
}

Value iota(Graph &graph, ElementType type, Shape shape, Dim value) {
  return graph.add({.op = Op::iota,
                    .type = type,
                    .shape = std::move(shape),
                    .attributes = {{"value", std::move(value)}}});
}

Value cast(Graph &graph, Value source, ElementType type, std::string layer) {
  if (graph[source].type == type) {
    return source;
  }
  return graph.add({.op = Op::cast,
                    .type = type,
                    .shape = graph[source].shape,
                    .operands = {source},
                    .layer = std::move(layer)});
}

Value unrounded_cast(Graph &graph, Value source, ElementType type, std::string layer) {
  const ElementType from = graph[source].type;
  if (!(is_half(type) && from == ElementType::f32) &&
      !(is_half(from) && type == ElementType::f32)) {
    return cast(graph, source, type, std::move(layer));
  }
  return graph.add({.op = Op::cast,
                    .type = type,
                    .shape = graph[source].shape,
                    .operands = {source},
                    .attributes = {{"unrounded", Dim(1)}},
                    .layer = std::move(layer)});
}

Value as_result(Graph &graph, Value wide, const Node &node) {
  return unrounded_cast(graph, wide, node.type, node.layer);
}

Value with(Graph &graph, Op op, Value first, Value second, std::string layer) {
  return graph.add(op, {first, broadcast(graph, second, Shape(graph[first].shape))}, {},
                   std::move(layer));
}

Value with_number(Graph &graph, Op op, Value first, double number) {
  return with(graph, op, first, filled(graph, graph[first].type, {}, number));
}

Value reduced(Graph &graph, Value value, const std::string &combine, std::string layer) {
  return graph.add(Op::reduce, {value}, {{"combine", combine}}, std::move(layer));
}

Value concat(Graph &graph, std::vector<Value> parts, int axis, std::string layer) {
  return graph.add(Op::concat, std::move(parts), {{"axis", Dim(axis)}}, std::move(layer));
}

std::optional<double> uniform_value(const Graph &graph, Value value) {
  while (graph[value].op == Op::reindex) {
    value = graph[value].operands[0];
  }
  if (graph[value].op != Op::constant || graph[value].tensor("value").size() != 1) {
    return std::nullopt;
  }
  return graph[value].tensor("value").real(0);
}

View view_of(const Graph &graph, Value value) {
  const Node &node = graph[value];
  if (node.op == Op::reindex) {
    return {node.operands[0], node.dims("indices")};
  }
  return {value, axes_of(node.shape)};
}

Dim address_of(const Graph &graph, Value value) {
  const auto [source, indices] = view_of(graph, value);
  return flatten(indices, graph[source].shape);
}

bool keeps_rows(const Graph &graph, const Node &node) {
  if (node.op != Op::reindex) {
    return false;
  }
  const Shape &source = graph[node.operands[0]].shape;
  return !source.empty() && node.rank() > 0 && source.back() == node.shape.back() &&
         keeps_layout(node.dims("indices"), node.shape, source);
}

Shape unrepeated_shape(const Graph &graph, Value value) {
  Shape shape = graph[value].shape;
  const Indices indices = view_of(graph, value).indices;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    shape[axis] = varies_along(indices, axis) ? shape[axis] : min(shape[axis], 1);
  }
  return shape;
}

std::vector<bool> known_at_load(const Graph &graph) {
  std::vector<bool> known;
  for (Value value = 0; value < graph.size(); ++value) {
    const Node &node = graph[value];
    bool is_known =
        node.op != Op::input && node.op != Op::state && class_of(node.op) != OpClass::control &&
        !node.attributes.contains("each_call") &&
        std::ranges::all_of(node.operands, [&](Value operand) { return known[operand]; });
    if (is_known) {
      node.for_each_atom(
          [&](const Atom &atom) { is_known = is_known && atom.kind != Atom::Kind::symbol; });
    }
    known.push_back(is_known);
  }
  return known;
}

std::optional<std::vector<int>> permutation_of(const Graph &graph, Value value) {
  const auto [source, indices] = view_of(graph, value);
  const Shape &shape = graph[value].shape;
  const Indices axes = axes_of(shape);
  std::vector<int> permutation;
  for (size_t axis = 0; axis < shape.size() && indices.size() == shape.size(); ++axis) {
    for (int from = 0; from < std::ssize(indices); ++from) {
      if (indices[from] == axes[axis] && graph[source].shape[from] == shape[axis] &&
          std::ranges::count(permutation, from) == 0) {
        permutation.push_back(from);
        break;
      }
    }
  }
  return permutation.size() == shape.size() ? std::optional(permutation) : std::nullopt;
}

}  // namespace frit
