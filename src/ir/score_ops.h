#pragma once

#include <optional>

#include "ir/graph.h"

// Which operand is which, in the two ops of attention's backward pass.

namespace frit {

inline bool is_score_op(Op op) {
  return op == Op::attention_level || op == Op::attention_gradient;
}

// Whether it has a, b and offset.
inline bool is_gated(const Node &score_op) {
  return score_op.operands.size() >= 9;
}

// Of the mask, the level, the factor and the offset.
inline bool is_per_score(size_t operand) {
  return operand == 2 || operand == 4 || operand == 5 || operand == 8;
}

inline bool is_matrix(const Node &score_op, size_t operand) {
  return !is_per_score(operand) && operand < score_op.operands.size() / 3 * 3;
}

inline std::optional<Value> mask_summary(const Node &score_op) {
  return score_op.operands.size() % 3 == 1 ? std::optional(score_op.operands.back()) : std::nullopt;
}

// A summary has one of these for each square of the mask.
enum class MaskSquare : uint8_t { hidden, clear, mixed };
constexpr int mask_square_side = 128;

}  // namespace frit
