#include "generators/arithmetic.h"

#include <cmath>
#include <numbers>

#include "generators/check.h"
#include "generators/strict.h"
#include "ir/error.h"

namespace frit {
namespace {

using Halide::reinterpret;
using Halide::select;
using Halide::Type;
using Halide::Internal::Call;
using Halide::Internal::make_const;

Expr pure_call(Type type, const std::string &name, const std::vector<Expr> &arguments) {
  return Call::make(type, name, arguments, Call::PureExtern);
}

// A function of the C library, in the width of its arguments.
Expr library(const std::string &name, const std::vector<Expr> &arguments) {
  const Type type = arguments[0].type();
  return pure_call(type, type.bits() == 32 ? name + "f" : name, arguments);
}

Expr truncated(const Expr &real, Type type) {
  const bool is_wide = type.bits() == 64 || type == Halide::UInt(32);
  const Type range = type == Halide::UInt(64) ? type : Halide::Int(is_wide ? 64 : 32);
  const double limit = std::ldexp(1, range.is_int() ? range.bits() - 1 : range.bits());
  const double below = limit - std::ldexp(limit, real.type().bits() == 64 ? -53 : -24);
  const Expr safe = strict::lesser(strict::greater(real, like(real, range.is_int() ? -limit : 0)),
                                   like(real, below));
  return select(strict::less(real, like(real, limit)), Halide::cast(range, safe),
                select(strict::is_nan(real), make_const(range, 0), range.max()));
}

Expr convert(Expr value, ElementType to) {
  const Type type = computed_type(to);
  if (type.is_bool()) {
    return value.type().is_float() ? !strict::equal(value, like(value, 0)) : value != 0;
  }
  if (type.is_float()) {
    return from_memory(to_memory(Halide::cast(type, value), to), to);
  }
  if (value.type().is_float()) {
    value = truncated(value, type);
  }
  return reinterpret(type, Halide::cast(Halide::UInt(type.bits()), value));
}

Expr over_one_plus_exp(const Expr &x) {
  const Expr one = like(x, 1);
  return strict::divide(one, strict::add(one, library("exp", {x})));
}

// x / 2 * (1 + curve)
Expr gate(const Expr &x, const Expr &curve) {
  return strict::multiply(strict::multiply(x, like(x, 0.5)), strict::add(like(x, 1), curve));
}

Expr gelu_tanh(const Expr &x) {
  const double slope = std::sqrt(2 / std::numbers::pi);
  const Expr bend = strict::multiply(strict::multiply(x, x), like(x, slope * 0.044715));
  return gate(x, library("tanh", {strict::multiply(x, strict::add(like(x, slope), bend))}));
}

Expr real_op(Op op, const Expr &x, const Expr &y) {
  switch (op) {
    case Op::negate:
      return strict::negate(x);
    case Op::abs:
      return strict::magnitude(x);
    case Op::floor:
      return Halide::floor(x);
    case Op::ceil:
      return Halide::ceil(x);
    case Op::round:
      return Halide::round(x);
    case Op::sqrt:
      return Halide::sqrt(x);
    case Op::sigmoid:
      return over_one_plus_exp(strict::negate(x));
    case Op::gelu:
      return gate(x, library("erf", {strict::multiply(x, like(x, 1 / std::numbers::sqrt2))}));
    case Op::gelu_tanh:
      return gelu_tanh(x);
    case Op::add:
      return strict::add(x, y);
    case Op::subtract:
      return strict::subtract(x, y);
    case Op::multiply:
      return strict::multiply(x, y);
    case Op::divide:
      return strict::divide(x, y);
    case Op::remainder:
      return library("fmod", {x, y});
    case Op::power:
      return library("pow", {x, y});
    case Op::minimum:
      return select(strict::is_nan(y), y, strict::lesser(y, x));
    case Op::maximum:
      return select(strict::is_nan(y), y, strict::greater(y, x));
    case Op::equal:
      return strict::equal(x, y);
    case Op::less:
      return strict::less(x, y);
    case Op::less_equal:
      return strict::at_most(x, y);
    default:
      return library(std::string(name_of(op)), {x});
  }
}

Expr bits_of(const Expr &x) {
  return reinterpret(Halide::UInt(x.type().bits()), x);
}

// `bits`, negated where `condition` holds.
Expr negated_if(const Expr &condition, const Expr &bits) {
  return select(condition, like(bits, 0) - bits, bits);
}

Expr magnitude_bits(const Expr &x) {
  return negated_if(x < 0, bits_of(x));
}

// A call, as for floats: spelled out, its 64 squarings can keep Halide's simplifier busy for hours.
Expr integer_power(const Expr &x, const Expr &y) {
  const Type wide = Halide::UInt(64);
  const Expr product =
      Halide::cast(bits_of(x).type(),
                   pure_call(wide, intrinsic::integer_power,
                             {Halide::cast(wide, bits_of(x)), Halide::cast(wide, bits_of(y))}));
  return select(y < 0 && magnitude_bits(x) != 1, like(product, 0), product);
}

// The bits of the result. Halide's unsigned division by 0 gives 0.
Expr wrapping_op(Op op, const Expr &x, const Expr &y) {
  switch (op) {
    case Op::negate:
      return like(bits_of(x), 0) - bits_of(x);
    case Op::abs:
      return magnitude_bits(x);
    case Op::add:
      return bits_of(x) + bits_of(y);
    case Op::subtract:
      return bits_of(x) - bits_of(y);
    case Op::multiply:
      return bits_of(x) * bits_of(y);
    case Op::divide:
      return negated_if((x < 0) != (y < 0), magnitude_bits(x) / magnitude_bits(y));
    case Op::remainder:
      return negated_if(x < 0, magnitude_bits(x) % magnitude_bits(y));
    case Op::power:
      return integer_power(x, y);
    default:
      fail("{} has no meaning for integers", name_of(op));
  }
}

Expr integer_op(Op op, const Expr &x, const Expr &y) {
  const bool is_logical = x.type().is_bool();
  switch (op) {
    case Op::minimum:
      return Halide::min(x, y);
    case Op::maximum:
      return Halide::max(x, y);
    case Op::bit_not:
      return is_logical ? !x : ~x;
    case Op::bit_and:
      return is_logical ? x && y : x & y;
    case Op::bit_or:
      return is_logical ? x || y : x | y;
    case Op::bit_xor:
      return is_logical ? x != y : x ^ y;
    case Op::equal:
      return x == y;
    case Op::less:
      return is_logical ? !x && y : x < y;
    case Op::less_equal:
      return is_logical ? !x || y : x <= y;
    default:
      return reinterpret(x.type(), wrapping_op(op, x, y));
  }
}

}  // namespace

Type computed_type(ElementType type) {
  if (type == ElementType::boolean) {
    return Halide::Bool();
  }
  return is_narrow_float(type) ? Halide::Float(32) : memory_type(type);
}

Type memory_type(ElementType type) {
  const int bits = 8 * bytes_of(type);
  if (is_float(type) && !is_narrow_float(type)) {
    return Halide::Float(bits);
  }
  return is_signed_integer(type) ? Halide::Int(bits) : Halide::UInt(bits);
}

Expr from_memory(const Expr &bits, ElementType type) {
  if (is_narrow_float(type)) {
    return pure_call(computed_type(type), intrinsic::widen(type), {bits});
  }
  return type == ElementType::boolean ? bits != 0 : bits;
}

Expr to_memory(const Expr &value, ElementType type) {
  if (is_narrow_float(type)) {
    return pure_call(memory_type(type), intrinsic::narrow(type), {value});
  }
  return Halide::cast(memory_type(type), value);
}

Expr apply(Op op, ElementType type, const std::vector<Expr> &operands) {
  // The exponential of a product may err as that product's rounding would, which 16 bits never
  // show.
  if (op == Op::sigmoid && is_half(type)) {
    return over_one_plus_exp(strict::multiply(operands[0], like(operands[0], -1)));
  }
  return op == Op::cast ? convert(operands[0], type) : frit::apply(op, operands);
}

Expr apply(Op op, const std::vector<Expr> &operands) {
  if (op == Op::copy) {
    return operands[0];
  }
  if (op == Op::select) {
    // Halide would compute a producer only where a condition that it can read picks it, and so
    // move the producer's tiles.
    return select(optimization_barrier(operands[0]), operands[1], operands[2]);
  }
  const Expr &x = operands.front();
  const Expr &y = operands.back();
  return x.type().is_float() ? real_op(op, x, y) : integer_op(op, x, y);
}

Expr identity_of(Op combine, Type type) {
  if (combine == Op::minimum || combine == Op::maximum) {
    const bool is_high = combine == Op::minimum;
    if (type.is_float()) {
      return make_const(type, is_high ? HUGE_VAL : -HUGE_VAL);
    }
    return is_high ? type.max() : type.min();
  }
  return make_const(type, combine == Op::multiply ? 1 : 0);
}

Expr multiply_add(const Expr &sum, const Expr &left, const Expr &right) {
  if (sum.type().is_float()) {
    return sum + left * right;
  }
  return reinterpret(sum.type(), bits_of(sum) + bits_of(left) * bits_of(right));
}

Expr optimization_barrier(const Expr &value) {
  return pure_call(value.type(), intrinsic::settle, {value});
}

Expr checked_index(const Expr &index, const Expr &extent) {
  const Expr count = Halide::cast(index.type(), extent);
  const Expr wrapped = bits_of(index) + bits_of(select(index < 0, count, like(count, 0)));
  const Expr check = report_unless(wrapped < bits_of(count), Fault::index);
  const Expr narrow = reinterpret(Halide::Int(32), Halide::cast(Halide::UInt(32), wrapped));
  return Halide::clamp(narrow + check, 0, extent - 1);
}

}  // namespace frit
