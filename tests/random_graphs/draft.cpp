#include "random_graphs/draft.h"

#include <algorithm>

#include "ir/compose.h"

namespace frit::random_graphs {
namespace {

using enum ElementType;

bool broadcasts_to(const Shape &from, const Shape &to) {
  return from.size() <= to.size() &&
         std::equal(from.rbegin(), from.rend(), to.rbegin(),
                    [](const Dim &own, const Dim &wanted) { return own == 1 || own == wanted; });
}

}  // namespace

bool is_of_kind(ElementType type, OpTypes kind) {
  switch (kind) {
    case OpTypes::number:
      return type != boolean;
    case OpTypes::real:
      return is_float(type);
    case OpTypes::bits:
      return !is_float(type);
    default:
      return true;
  }
}

Draft::Draft(Dice &dice, bool symbolic, bool has_nan) : dice(dice), has_nan(has_nan) {
  if (symbolic) {
    symbols_ = {Dim::symbol("n", {1, 19}), Dim::symbol("m", {0, 6})};
    // It gives the symbols their values, whichever of them the other inputs have.
    input(u8, symbols_);
  }
}

Dim Draft::static_extent() {
  return dice.one_in(40)
             ? 0
             : dice.among({1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 13, 16, 17, 32, 37, 64, 131});
}

Dim Draft::extent() {
  return !symbols_.empty() && dice.one_in(3) ? symbols_[dice.below(2)] : static_extent();
}

ElementType Draft::type(OpTypes kind) {
  for (;;) {
    const ElementType choice =
        dice.one_in(2)
            ? f32
            : dice.among({boolean, i8, i16, i32, i32, i64, i64, u8, u16, u32, u64, f16, bf16, f64});
    if (is_of_kind(choice, kind)) {
      return choice;
    }
  }
}

Value Draft::operand(OpTypes kind, int least_rank) {
  if (usable.empty() || dice.one_in(12)) {
    Shape shape(std::max(dice.among({0, 1, 2, 2, 2, 3, 3, 4}), least_rank));
    std::ranges::generate(shape, [&] { return extent(); });
    usable.push_back(input(type(kind), shape));
    return usable.back();
  }
  Value value = dice.one_in(3) ? usable[dice.below(usable.size())] : usable.back();
  if (!is_of_kind(type_of(value), kind)) {
    value = cast(graph, value, type(kind));
  }
  Shape shape = shape_of(value);
  while (std::ssize(shape) < least_rank) {
    shape.insert(shape.begin(), dice.one_in(2) ? 1 : extent());
  }
  return broadcast(graph, value, shape);
}

Value Draft::partner(ElementType type, const Shape &shape) {
  std::vector<Value> fitting = usable;
  std::erase_if(fitting, [&](Value value) { return !broadcasts_to(graph[value].shape, shape); });
  if (fitting.empty() || dice.one_in(2)) {
    return new_partner(type, shape);
  }
  return broadcast(graph, cast(graph, fitting[dice.below(fitting.size())], type), shape);
}

Value Draft::new_partner(ElementType type, const Shape &shape) {
  Shape own = shape;
  switch (dice.below(6)) {
    case 0:
      return filled(graph, type, shape, type == boolean ? dice.below(2) : dice.below(4));
    case 1: {
      const Indices axes = axes_of(shape);
      std::ranges::reverse(own);
      return reindex(graph, input(type, own), shape, {axes.rbegin(), axes.rend()});
    }
    case 2:
    case 3:
      for (Dim &extent : own) {
        extent = dice.one_in(2) ? 1 : extent;
      }
      return broadcast(graph, dice.one_in(2) ? weight(type, own) : input(type, own), shape);
    default:
      return input(type, shape);
  }
}

Value Draft::source(Op op, ElementType type, const Shape &shape) {
  const std::string name = std::string(name_of(op)) + std::to_string(graph.size());
  return graph.add({.op = op, .type = type, .shape = shape, .attributes = {{"name", name}}});
}

Value Draft::input(ElementType type, const Shape &shape) {
  return source(Op::input, type, shape);
}

Value Draft::weight(ElementType type, const Shape &shape) {
  return source(static_extents(shape) ? Op::weight : Op::input, type, shape);
}

Value Draft::with(Op op, Value value, double scalar) {
  return graph.add(op, {value, filled(graph, type_of(value), shape_of(value), scalar)});
}

}  // namespace frit::random_graphs
