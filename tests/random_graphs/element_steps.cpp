#include <array>
#include <numeric>

#include "ir/compose.h"
#include "random_graphs/steps.h"

namespace frit::random_graphs {
namespace {

// Any map of the op table that has this many operands.
Op map_op(Dice &dice, int operands) {
  for (;;) {
    const Op op = all_ops.at(dice.below(all_ops.size()));
    if (is_arithmetic(op) && info_of(op).min_operands == operands) {
      return op;
    }
  }
}

// Far enough from 0 that a root, a logarithm or a quotient does not magnify rounding.
Value positive(Draft &draft, Value value) {
  return draft.with(Op::add, draft.graph.add(Op::abs, {value}), 1);
}

Value unary(Draft &draft) {
  const Op op = map_op(draft.dice, 1);
  const Value x = draft.operand(info_of(op).types);
  return draft.graph.add(op, {op == Op::sqrt || op == Op::log ? positive(draft, x) : x});
}

Value binary(Draft &draft) {
  const Op op = map_op(draft.dice, 2);
  Value left = draft.operand(info_of(op).types);
  Value right = draft.partner(draft.type_of(left), draft.shape_of(left));
  if (draft.dice.one_in(2)) {
    std::swap(left, right);
  }
  if (is_float(draft.type_of(left))) {
    left = op == Op::power ? positive(draft, left) : left;
    right = op == Op::divide ? positive(draft, right) : right;
  }
  return draft.graph.add(op, {left, right});
}

Value arithmetic(Draft &draft) {
  const Op op = draft.dice.among({Op::add, Op::add, Op::multiply, Op::subtract, Op::maximum});
  const Value x = draft.operand(OpTypes::number);
  return draft.graph.add(op, {x, draft.partner(draft.type_of(x), draft.shape_of(x))});
}

Value select(Draft &draft) {
  const Value x = draft.operand();
  const Shape shape = draft.shape_of(x);
  return draft.graph.add(Op::select, {draft.partner(ElementType::boolean, shape), x,
                                      draft.partner(draft.type_of(x), shape)});
}

Value convert(Draft &draft) {
  const Value x = draft.operand();
  return cast(draft.graph, x, draft.type(OpTypes::any));
}

// The bits of a rounded float would differ by more than a tolerance, so these are an input's.
Value reinterpret(Draft &draft) {
  const Value x = draft.operand(OpTypes::number);
  const Value bytes = draft.input(ElementType::u8, draft.shape_of(x));
  const Value bits = draft.graph.add({.op = Op::bitcast,
                                      .type = ElementType::i8,
                                      .shape = draft.shape_of(x),
                                      .operands = {bytes}});
  return draft.graph.add(Op::add, {x, cast(draft.graph, bits, draft.type_of(x))});
}

Value check(Draft &draft) {
  const Value x = draft.operand();
  const Value count = draft.input(ElementType::u8, draft.shape_of(x));
  const Value holds = draft.with(Op::less, cast(draft.graph, count, ElementType::i32), 256);
  return draft.graph.add(Op::check, {x, holds}, {{"fault", std::string("assertion")}});
}

Value add_position(Draft &draft) {
  const Value x = draft.operand(OpTypes::number);
  const Shape shape = draft.shape_of(x);
  Dim position = draft.extent();
  for (const Dim &axis : axes_of(shape)) {
    position = position + axis * draft.dice.between(-2, 3);
  }
  const Value numbers = iota(draft.graph, shape, position % 11);
  return draft.graph.add(Op::add, {x, cast(draft.graph, numbers, draft.type_of(x))});
}

Value permute(Draft &draft) {
  const Value x = draft.operand(OpTypes::any, 2);
  std::vector<int> order(draft.graph[x].rank());
  std::iota(order.begin(), order.end(), 0);
  for (size_t axis = 1; axis < order.size(); ++axis) {
    std::swap(order[axis], order[draft.dice.below(axis + 1)]);
  }
  return transpose(draft.graph, x, order);
}

// Joins two axes, splits one, or swaps two extents, which cuts across both.
Value regroup(Draft &draft) {
  const Value x = draft.operand(OpTypes::any, 2);
  Shape shape = draft.shape_of(x);
  const int axis = draft.dice.below(shape.size() - 1);
  const int factor = draft.dice.between(2, 4);
  if (shape.size() < 5 && always_divides(factor, shape[axis + 1])) {
    shape[axis + 1] = shape[axis + 1] / factor;
    shape.insert(shape.begin() + axis + 1 + draft.dice.below(2), factor);
  } else if (draft.dice.one_in(3)) {
    std::swap(shape[axis], shape[axis + 1]);
  } else {
    shape[axis] = shape[axis] * shape[axis + 1];
    shape.erase(shape.begin() + axis + 1);
  }
  return reshape(draft.graph, x, shape);
}

Value cut(Draft &draft) {
  const Value x = draft.operand(OpTypes::any, 1);
  const int axis = draft.dice.below(draft.graph[x].rank());
  const Dim extent = draft.graph[x].shape[axis];
  const int skipped = draft.dice.below(3);
  const int step = draft.dice.among({1, 1, 2, 3, -1, -2});
  const Dim count = ceil_divide(max(extent - skipped, 0), std::abs(step));
  return slice(draft.graph, x, axis, step > 0 ? skipped : extent - 1 - skipped, count, step);
}

// Adds an axis, along which elements repeat, or windows of the last axis overlap.
Value stretch(Draft &draft) {
  const Value x = draft.operand(OpTypes::any, 1);
  Shape shape = draft.shape_of(x);
  if (draft.dice.one_in(3)) {
    shape.back() = max(shape.back() - 2, 0);
    shape.emplace_back(3);
    Indices indices = axes_of(shape);
    indices[indices.size() - 2] = indices[indices.size() - 2] + indices.back();
    indices.pop_back();
    return reindex(draft.graph, x, shape, indices);
  }
  const int axis = draft.dice.below(shape.size() + 1);
  shape.insert(shape.begin() + axis, draft.extent());
  Indices indices = axes_of(shape);
  indices.erase(indices.begin() + axis);
  return reindex(draft.graph, x, shape, indices);
}

Value pad(Draft &draft) {
  const Value x = draft.operand(OpTypes::any, 1);
  Attributes attributes;
  for (const char *side : {"before", "after"}) {
    Shape amounts(draft.graph[x].rank());
    for (Dim &amount : amounts) {
      amount = draft.dice.one_in(10) ? draft.extent() : draft.dice.among({0, 0, 1, 2});
    }
    attributes[side] = amounts;
  }
  return draft.graph.add(Op::pad, {x, draft.partner(draft.type_of(x), {})}, attributes);
}

Value concat(Draft &draft) {
  std::vector<Value> parts = {draft.operand(OpTypes::any, 1)};
  Shape shape = draft.shape_of(parts[0]);
  const int axis = draft.dice.below(shape.size());
  for (int left = draft.dice.between(1, 2); left > 0; --left) {
    shape[axis] = draft.dice.one_in(2) ? draft.extent() : shape[axis];
    const Value part = draft.partner(draft.type_of(parts[0]), shape);
    parts.insert(draft.dice.one_in(2) ? parts.begin() : parts.end(), part);
  }
  return draft.graph.add(Op::concat, parts, {{"axis", Dim(axis)}});
}

Value gather(Draft &draft) {
  const Value x = draft.operand(OpTypes::any, 1);
  Shape shape = draft.shape_of(x);
  const int axis = draft.dice.below(shape.size());
  const Dim extent = shape[axis];
  shape[axis] = draft.dice.one_in(2) ? draft.extent() : extent;
  return draft.graph.add(Op::gather, {x, indices_into(draft, extent, shape)},
                         {{"axis", Dim(axis)}});
}

}  // namespace

Value indices_into(Draft &draft, const Dim &extent, const Shape &shape) {
  const ElementType type = draft.dice.among({ElementType::i32, ElementType::i64});
  const Value divisor = cast(draft.graph, iota(draft.graph, shape, extent), type);
  return draft.graph.add(Op::remainder, {draft.partner(type, shape), divisor});
}

std::span<const Step> element_steps() {
  static constexpr std::array steps = {
      unary,   unary,   unary,        binary,  binary,      binary,  arithmetic, arithmetic,
      select,  convert, add_position, permute, permute,     regroup, regroup,    cut,
      stretch, pad,     concat,       gather,  reinterpret, check};
  return steps;
}

}  // namespace frit::random_graphs
