#include "ir/stored_copy.h"

#include "ir/compose.h"

namespace frit {

Value stored_copy(Graph &graph, Value value) {
  const Shape whole = graph[value].shape;
  const Shape shape = unrepeated_shape(graph, value);
  const Value once = reindex(graph, value, shape, axes_of(shape));
  Indices indices = axes_of(whole);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    indices[axis] = shape[axis] == whole[axis] ? indices[axis] : 0;
  }
  return reindex(graph, graph.add(Op::copy, {once}, {{"stored", Dim(1)}}), whole, indices);
}

}  // namespace frit
