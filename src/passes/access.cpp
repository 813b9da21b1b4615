#include "passes/access.h"

#include <algorithm>
#include <cmath>

#include "ir/compose.h"

namespace frit::inline matching {
namespace {

int fraction_bits(ElementType type) {
  switch (type) {
    case ElementType::bf16:
      return 7;
    case ElementType::f16:
      return 10;
    case ElementType::f32:
      return 23;
    default:
      return 52;
  }
}

}  // namespace

Access::Access(const Graph &graph, Value value, Indices indices)
    : graph_(&graph), value_(value), indices_(std::move(indices)) {
  while (is(Op::reindex)) {
    indices_ = substitute(node().dims("indices"), indices_);
    value_ = node().operands[0];
  }
}

Access::Access(const Graph &graph, Value value)
    : Access(graph, value, axes_of(graph[value].shape)) {}

std::optional<double> Access::uniform() const {
  return uniform_value(*graph_, value_);
}

Access Access::operand(size_t position) const {
  return operand(position, indices_);
}

Access Access::operand(size_t position, Indices indices) const {
  return {*graph_, node().operands.at(position), std::move(indices)};
}

const Shape &Access::operand_shape(size_t position) const {
  return (*graph_)[node().operands.at(position)].shape;
}

std::array<std::pair<Access, Access>, 2> Access::either_order() const {
  const Access first = operand(0);
  const Access second = operand(1);
  return {{{first, second}, {second, first}}};
}

Access Access::over(const Indices &axes) const {
  return {*graph_, value_, substitute(indices_, axes)};
}

Value Access::build(Rebuilder &rebuilder, const Shape &shape) const {
  return reindex(rebuilder.graph, rebuilder[value_], shape, indices_);
}

bool is_about(double value, double exact, ElementType type) {
  // One rounding is off by at most half of the last place.
  constexpr double roundings = 3;
  return std::abs(value / exact - 1) <= std::ldexp(roundings / 2, -fraction_bits(type));
}

std::optional<Quotient> quotient_of(const Access &access) {
  if (access.is(Op::divide)) {
    return Quotient{access.operand(0), access.operand(1)};
  }
  if (access.is(Op::multiply)) {
    for (const auto &[value, factor] : access.either_order()) {
      if (factor.is(Op::divide) && factor.operand(0).uniform() == 1.0) {
        return Quotient{value, factor.operand(1)};
      }
    }
  }
  return std::nullopt;
}

std::optional<Fold> fold_of(const Access &access, std::string_view combine, const Shape &shape) {
  if (!access.is(Op::reduce) || access.node().text("combine") != combine) {
    return std::nullopt;
  }
  // The axes that the result does not vary along can stand for the axis that was folded away.
  const Indices root_axes = axes_of(shape);
  std::vector<int> axes;
  Shape extents;
  Indices indices;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] != Dim(1) && !varies_along(access.indices(), axis)) {
      axes.push_back(axis);
      extents.push_back(shape[axis]);
      indices.push_back(root_axes[axis]);
    }
  }
  const Dim &length = access.operand_shape(0).back();
  if (element_count(extents) != length) {
    return std::nullopt;
  }
  Indices element = access.indices();
  element.push_back(flatten(indices, extents));
  return Fold{access.operand(0, element), axes, length};
}

Value build_row_op(Rebuilder &rebuilder, const Node &root, const Fold &fold, Op op,
                   Attributes attributes) {
  std::vector<int> order;
  Shape rows;
  for (int axis = 0; axis < root.rank(); ++axis) {
    if (std::ranges::find(fold.axes, axis) == fold.axes.end()) {
      order.push_back(axis);
      rows.push_back(root.shape[axis]);
    }
  }
  order.insert(order.end(), fold.axes.begin(), fold.axes.end());
  rows.push_back(fold.length);

  Graph &graph = rebuilder.graph;
  const Value ordered = transpose(graph, fold.operand.build(rebuilder, root.shape), order);
  const Shape ordered_shape = graph[ordered].shape;
  const Value result =
      graph.add(op, {reshape(graph, ordered, rows)}, std::move(attributes), root.layer);
  return transpose(graph, reshape(graph, result, ordered_shape), inverse_of(order));
}

}  // namespace frit::inline matching
