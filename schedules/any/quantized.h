#pragma once

#include <optional>
#include <vector>

#include "ir/codes.h"
#include "ir/compose.h"

// A quantised model is plain ops: a contraction's operand is (codes - zero) * scale, however its
// source spells that. This finds the parts, for the families that multiply codes as they are.

namespace frit {

// Everything is a view over the axes of the operand.
class Quantized {
 public:
  static std::optional<Quantized> of(const Graph &graph, Value operand);

  CodeType type() const { return type_; }
  bool has_integer_zero() const { return has_integer_zero_; }
  // Whether the scale and the zero are the same for each `run` elements along `axis`.
  bool is_constant(const Graph &graph, int axis, const Dim &run) const;

  // As u8 or i8, which for integers may move the zero that `zero` gives from then on.
  Value take_codes(Graph &graph, bool as_unsigned);
  bool has_zero() const { return constant_zero_ != 0 || !shifts_.empty(); }
  bool has_scale() const { return !scales_.empty(); }
  // Each has one element for each run of the operand's, so `shape` must divide that one's.
  Value zero(Graph &graph, const Shape &shape, ElementType type) const;
  Value scale(Graph &graph, const Shape &shape, ElementType type) const;
  // The narrowest type that holds the scale.
  ElementType scale_type(const Graph &graph) const;

 private:
  struct Step {
    Op op;
    View operand;
  };

  static std::optional<Quantized> match(const Graph &graph, Value value, const Indices &indices,
                                        int depth);
  bool apply(const Graph &graph, const Node &map, const View &other);
  Value sampled(Graph &graph, const View &view, const Shape &shape, ElementType type) const;

  Shape shape_;
  View codes_ = {};
  CodeType type_;
  double constant_zero_ = 0;
  bool has_integer_zero_ = true;
  std::vector<Step> shifts_;  // what the codes are put through, in this order
  std::vector<Step> scales_;
};

}  // namespace frit
