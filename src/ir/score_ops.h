#pragma once

#include <optional>

#include "ir/graph.h"

// Which operand is which, in the two ops of attention's backward pass.

namespace frit {

inline bool is_score_op(Op op) {
  return op == Op::attention_level || op == Op::attention_gradient;
}

// Positions. `attention_level` has those up to the mask.
namespace score_operand {
enum : uint8_t { q, k, mask, v, log_sum_exp, factor, a, b, offset };
}  // namespace score_operand

// Whether it has a, b and offset.
inline bool is_gated(const Node &score_op) {
  return score_op.operands.size() > score_operand::offset;
}

inline size_t operands_before_summary(const Node &score_op) {
  if (score_op.op == Op::attention_level) {
    return score_operand::mask + 1;
  }
  return (is_gated(score_op) ? score_operand::offset : score_operand::factor) + 1;
}

// Whether the operand has the scores' shape.
inline bool is_per_score(size_t operand) {
  return operand == score_operand::mask || operand == score_operand::log_sum_exp ||
         operand == score_operand::factor || operand == score_operand::offset;
}

inline bool is_matrix(const Node &score_op, size_t operand) {
  return !is_per_score(operand) && operand < operands_before_summary(score_op);
}

inline std::optional<Value> mask_summary(const Node &node) {
  const bool has_one = is_score_op(node.op) && node.operands.size() > operands_before_summary(node);
  return has_one ? std::optional(node.operands.back()) : std::nullopt;
}

// A summary has one of these for each square of the mask.
enum class MaskSquare : uint8_t { hidden, clear, mixed };
constexpr int mask_square_side = 128;

}  // namespace frit
