#pragma once

#include <Halide.h>

#include "generators/axes.h"

// Single IEEE operations. Unlike `Halide::strict_float`, they leave their operands as they are, so
// they can follow a polynomial that is allowed to use fused multiply-adds.

namespace frit {

// A constant of the type, and the lanes, of `model`.
inline Expr like(const Expr &model, double value) {
  return Halide::Internal::make_const(model.type(), value);
}

namespace strict {

using Halide::Internal::Call;

inline Expr operation(Call::IntrinsicOp op, const Expr &left, const Expr &right) {
  return Call::make(left.type(), op, {left, right}, Call::PureIntrinsic);
}

inline Expr comparison(Call::IntrinsicOp op, const Expr &left, const Expr &right) {
  return Call::make(Halide::Bool(left.type().lanes()), op, {left, right}, Call::PureIntrinsic);
}

inline Expr add(const Expr &left, const Expr &right) {
  return operation(Call::strict_add, left, right);
}

inline Expr subtract(const Expr &left, const Expr &right) {
  return operation(Call::strict_sub, left, right);
}

inline Expr multiply(const Expr &left, const Expr &right) {
  return operation(Call::strict_mul, left, right);
}

inline Expr divide(const Expr &left, const Expr &right) {
  return operation(Call::strict_div, left, right);
}

inline Expr less(const Expr &left, const Expr &right) {
  return comparison(Call::strict_lt, left, right);
}

inline Expr equal(const Expr &left, const Expr &right) {
  return comparison(Call::strict_eq, left, right);
}

// Not Halide's strict_le, which on x86 becomes "not greater" and so holds for NaN.
inline Expr at_most(const Expr &left, const Expr &right) {
  return less(left, right) || equal(left, right);
}

inline Expr is_nan(const Expr &x) {
  return !equal(x, x);
}

// One instruction each. If either operand is NaN, they give the second.
inline Expr lesser(const Expr &left, const Expr &right) {
  return Halide::select(less(left, right), left, right);
}

inline Expr greater(const Expr &left, const Expr &right) {
  return Halide::select(less(right, left), left, right);
}

inline Expr bits(const Expr &x) {
  return Halide::reinterpret(x.type().with_code(halide_type_uint), x);
}

inline Expr sign_mask(const Expr &x) {
  return Halide::Internal::make_const(bits(x).type(), uint64_t{1} << (x.type().bits() - 1));
}

inline Expr negate(const Expr &x) {
  return Halide::reinterpret(x.type(), bits(x) ^ sign_mask(x));
}

inline Expr magnitude(const Expr &x) {
  return Halide::reinterpret(x.type(), bits(x) & ~sign_mask(x));
}

// `x`, negated if `sign` is negative.
inline Expr signed_by(const Expr &x, const Expr &sign) {
  return Halide::reinterpret(x.type(), bits(x) ^ (bits(sign) & sign_mask(x)));
}

}  // namespace strict
}  // namespace frit
