#include "kernel/layout.h"

#include "ir/compose.h"

namespace frit {

Loops loops_of(const Node &node) {
  const bool is_matrix = node.op == Op::convolution && !node.attributes.contains("direct");
  return is_matrix ? as_matrix(node.shape) : Loops{node.shape, axes_of(node.shape)};
}

Node view_with_gaps(const Graph &graph, Value part, const Shape &buffer) {
  Indices indices = axes_of(buffer);
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    const Dim &extent = graph[part].shape[axis];
    indices[axis] = extent == buffer[axis] ? indices[axis] : min(indices[axis], extent - 1);
  }
  return {Op::reindex, graph[part].type, buffer, {part}, {{"indices", indices}, {"gaps", Dim(1)}}};
}

std::optional<Shape> store_strides(const Graph &graph, Value view, const Loops &loops) {
  const auto position = store_position(graph, view);
  if (!position) {
    return std::nullopt;
  }
  // A scatter shares its memory with its operand, which is dense.
  const Node &source = graph[view_of(graph, view).source];
  if (source.op == Op::scatter && *position != flatten(axes_of(source.shape), source.shape)) {
    return std::nullopt;
  }
  return strides_of(position->substitute(loops.indices), loops.extents);
}

bool can_store_rows(const Graph &graph, Value view) {
  const auto strides = store_strides(graph, view, loops_of(graph[view_of(graph, view).source]));
  return strides && !strides->empty() && strides->back() == 1;
}

std::optional<Shape> view_strides(const Graph &graph, Value view, const Dim &position) {
  const Shape &shape = graph[view].shape;
  const Dim address = position.substitute(view_of(graph, view).indices);
  return strides_of(address - address.substitute(Indices(shape.size())), shape);
}

std::optional<Dim> store_position(const Graph &graph, Value view) {
  const Shape &shape = graph[view].shape;
  const auto [source, indices] = view_of(graph, view);
  const Shape &from = graph[source].shape;
  if (graph[view].attributes.contains("gaps")) {
    return flatten(axes_of(from), shape);
  }
  if (keeps_layout(indices, shape, from)) {
    return flatten(axes_of(from), from);
  }
  const auto inverse = invert(indices, shape, from);
  return inverse ? std::optional(flatten(*inverse, shape)) : std::nullopt;
}

}  // namespace frit
