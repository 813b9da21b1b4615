#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>
#include <vector>

#include "ir/graph.h"

namespace frit::random_graphs {

// But for users' layers, which need a plugin, and control flow.
inline const std::vector<Op> all_ops = [] {
  std::vector<Op> ops = {
#define FRIT_OP(name, ...) Op::name,
#include "ir/ops.def"
#undef FRIT_OP
  };
  std::erase_if(ops, [](Op op) { return is_user_layer(op) || class_of(op) == OpClass::control; });
  return ops;
}();

bool is_of_kind(ElementType type, OpTypes kind);

// The standard's distributions differ between libraries, so these are spelled out.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  int below(size_t count) { return static_cast<int>(engine_() % count); }
  int between(int low, int high) { return low + below(high - low + 1); }
  bool one_in(int count) { return below(count) == 0; }

  template <typename Item>
  Item among(std::initializer_list<Item> items) {
    return items.begin()[below(items.size())];
  }

 private:
  std::mt19937_64 engine_;
};

// A graph in the making, and ways to come by operands. A copy is a trial that can be dropped.
class Draft {
 public:
  Graph graph;
  // The results of earlier steps that later ones may read.
  std::vector<Value> usable;
  Dice &dice;
  bool has_nan;

  Draft(Dice &dice, bool symbolic, bool has_nan);

  Shape shape_of(Value value) const { return graph[value].shape; }
  ElementType type_of(Value value) const { return graph[value].type; }

  Dim static_extent();
  Dim extent();
  ElementType type(OpTypes kind);

  // Mostly the latest value, cast and broadcast if it must be.
  Value operand(OpTypes kind = OpTypes::any, int least_rank = 0);
  // An earlier value that fits, or else a new source, which may be seen through a view.
  Value partner(ElementType type, const Shape &shape);
  Value input(ElementType type, const Shape &shape);
  // An input, if the shape is not static.
  Value weight(ElementType type, const Shape &shape);

  // A map of `value` and a scalar.
  Value with(Op op, Value value, double scalar);

 private:
  Value source(Op op, ElementType type, const Shape &shape);
  Value new_partner(ElementType type, const Shape &shape);

  Shape symbols_;
};

}  // namespace frit::random_graphs
