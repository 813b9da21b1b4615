#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "ir/index_map.h"

// The spellings of views and constants that front ends and passes share.

namespace frit {

// A view of a view becomes one view, and a view that changes nothing is its operand.
Value reindex(Graph &graph, Value source, Shape shape, Indices indices);
Value reshape(Graph &graph, Value source, const Shape &shape);
// Axis k of the result is axis `permutation[k]` of the source.
Value transpose(Graph &graph, Value source, const std::vector<int> &permutation);
// Swaps the last two axes.
Value matrix_transpose(Graph &graph, Value matrices);
// As NumPy does: shapes align at their last axes, and extents of 1 stretch.
Value broadcast(Graph &graph, Value source, const Shape &shape);
// `extent` elements along `axis`: those at `start`, `start + step`, and so on.
Value slice(Graph &graph, Value source, int axis, const Dim &start, const Dim &extent,
            int64_t step = 1);
// Surrounds a value with zeros.
Value padded(Graph &graph, Value value, const Shape &before, const Shape &after,
             std::string layer = {});

Value constant(Graph &graph, Tensor value);
// A scalar constant, broadcast to `shape`.
Value filled(Graph &graph, ElementType type, const Shape &shape, double value);
// An i64 tensor of `value`, an expression over symbols and `axes_of(shape)`.
Value iota(Graph &graph, Shape shape, Dim value);
Value iota(Graph &graph, ElementType type, Shape shape, Dim value);
// A cast to the type that a value has already is that value.
Value cast(Graph &graph, Value source, ElementType type, std::string layer = {});
// Into or out of a step on 16 bits that is spelled in f32. A plain cast always rounds, and this
// only where a single op would have: not between a product and its bias, for example.
Value unrounded_cast(Graph &graph, Value source, ElementType type, std::string layer = {});
// What stands for a node that was computed in a wider type.
Value as_result(Graph &graph, Value wide, const Node &node);
inline bool is_unrounded(const Node &node) {
  return node.op == Op::cast && node.attributes.contains("unrounded");
}
// A map of two values, of which the second is broadcast.
Value with(Graph &graph, Op op, Value first, Value second, std::string layer = {});
Value with_number(Graph &graph, Op op, Value first, double number);
// Along the last axis.
Value reduced(Graph &graph, Value value, const std::string &combine, std::string layer = {});
Value concat(Graph &graph, std::vector<Value> parts, int axis, std::string layer = {});

// The one value of a one-element constant, or of a view of one.
std::optional<double> uniform_value(const Graph &graph, Value value);

// A value as a view: of the operand of a reindex, and else of itself.
struct View {
  Value source;
  Indices indices;
};
View view_of(const Graph &graph, Value value);
// Where each of its elements lies in that source, were that row-major.
Dim address_of(const Graph &graph, Value value);
// Whether it is a reshape that leaves the last axis as it is.
bool keeps_rows(const Graph &graph, const Node &node);
// A value's shape, with at most one element along each axis that it is broadcast over.
Shape unrepeated_shape(const Graph &graph, Value value);

// For each node, whether it is known once the weights are: it has a static shape, and needs no
// input, state or symbol.
std::vector<bool> known_at_load(const Graph &graph);

// Where each axis of a value comes from in its source, if it is no more than a transpose of that.
std::optional<std::vector<int>> permutation_of(const Graph &graph, Value value);

}  // namespace frit
