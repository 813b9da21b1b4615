#include "reference/scalars.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "ir/error.h"

namespace frit::reference {
namespace {

Element real(double value) {
  return {.real = value};
}

Element truth(bool value) {
  return {.integer = value ? 1 : 0};
}

// Keeps the low bits that `type` has.
Element wrapped(uint64_t bits, ElementType type) {
  if (type == ElementType::boolean) {
    return truth((bits & 1U) != 0);
  }
  const int unused = 64 - 8 * bytes_of(type);
  const uint64_t high = bits << unused;
  return {.integer = is_signed_integer(type) ? static_cast<int64_t>(high) >> unused
                                             : static_cast<int64_t>(high >> unused)};
}

double gelu_tanh(double x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

Element apply_to_reals(Op op, double x, double y) {
  switch (op) {
    case Op::copy:
      return real(x);
    case Op::negate:
      return real(-x);
    case Op::abs:
      return real(std::fabs(x));
    case Op::floor:
      return real(std::floor(x));
    case Op::ceil:
      return real(std::ceil(x));
    case Op::round:
      return real(std::nearbyint(x));
    case Op::sqrt:
      return real(std::sqrt(x));
    case Op::exp:
      return real(std::exp(x));
    case Op::log:
      return real(std::log(x));
    case Op::sin:
      return real(std::sin(x));
    case Op::cos:
      return real(std::cos(x));
    case Op::tanh:
      return real(std::tanh(x));
    case Op::erf:
      return real(std::erf(x));
    case Op::sigmoid:
      return real(1 / (1 + std::exp(-x)));
    case Op::gelu:
      return real(x / 2 * (1 + std::erf(x / std::numbers::sqrt2)));
    case Op::gelu_tanh:
      return real(gelu_tanh(x));
    case Op::add:
      return real(x + y);
    case Op::subtract:
      return real(x - y);
    case Op::multiply:
      return real(x * y);
    case Op::divide:
      return real(x / y);
    case Op::remainder:
      return real(std::fmod(x, y));
    case Op::power:
      return real(std::pow(x, y));
    case Op::minimum:
      return real(std::isunordered(x, y) ? x + y : std::min(x, y));
    case Op::maximum:
      return real(std::isunordered(x, y) ? x + y : std::max(x, y));
    case Op::equal:
      return truth(x == y);
    case Op::less:
      return truth(x < y);
    case Op::less_equal:
      return truth(x <= y);
    default:
      fail("the reference has no {} of floats", name_of(op));
  }
}

// Integers are handled as unsigned bits, whose arithmetic wraps.

bool is_negative(uint64_t x, ElementType type) {
  return is_signed_integer(type) && static_cast<int64_t>(x) < 0;
}

uint64_t magnitude(uint64_t x, ElementType type) {
  return is_negative(x, type) ? -x : x;
}

bool is_less(uint64_t x, uint64_t y, ElementType type) {
  return is_signed_integer(type) ? static_cast<int64_t>(x) < static_cast<int64_t>(y) : x < y;
}

uint64_t quotient(uint64_t x, uint64_t y, ElementType type) {
  if (y == 0) {
    return 0;
  }
  const uint64_t result = magnitude(x, type) / magnitude(y, type);
  return is_negative(x, type) == is_negative(y, type) ? result : -result;
}

uint64_t power(uint64_t base, uint64_t exponent, ElementType type) {
  if (is_negative(exponent, type) && magnitude(base, type) != 1) {
    return 0;
  }
  uint64_t result = 1;
  for (uint64_t left = magnitude(exponent, type); left != 0; left /= 2) {
    result *= left % 2 == 1 ? base : 1;
    base *= base;
  }
  return result;
}

Element apply_to_integers(Op op, ElementType type, uint64_t x, uint64_t y) {
  switch (op) {
    case Op::copy:
      return wrapped(x, type);
    case Op::negate:
      return wrapped(-x, type);
    case Op::abs:
      return wrapped(magnitude(x, type), type);
    case Op::add:
      return wrapped(x + y, type);
    case Op::subtract:
      return wrapped(x - y, type);
    case Op::multiply:
      return wrapped(x * y, type);
    case Op::divide:
      return wrapped(quotient(x, y, type), type);
    case Op::remainder:
      return wrapped(y == 0 ? 0 : x - quotient(x, y, type) * y, type);
    case Op::power:
      return wrapped(power(x, y, type), type);
    case Op::minimum:
      return wrapped(is_less(x, y, type) ? x : y, type);
    case Op::maximum:
      return wrapped(is_less(x, y, type) ? y : x, type);
    case Op::bit_not:
      return wrapped(~x, type);
    case Op::bit_and:
      return wrapped(x & y, type);
    case Op::bit_or:
      return wrapped(x | y, type);
    case Op::bit_xor:
      return wrapped(x ^ y, type);
    case Op::equal:
      return truth(x == y);
    case Op::less:
      return truth(is_less(x, y, type));
    case Op::less_equal:
      return truth(!is_less(y, x, type));
    default:
      fail("the reference has no {} of {}", name_of(op), name_of(type));
  }
}

template <typename Integer>
uint64_t saturated(double value) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(value)) {
    return 0;
  }
  if (value <= static_cast<double>(Limits::min())) {
    return static_cast<uint64_t>(Limits::min());
  }
  if (value >= static_cast<double>(Limits::max())) {
    return Limits::max();
  }
  return static_cast<uint64_t>(static_cast<Integer>(value));
}

uint64_t truncated(double value, ElementType to) {
  if (to == ElementType::u64) {
    return saturated<uint64_t>(value);
  }
  const bool wide = to == ElementType::u32 || to == ElementType::i64;
  return wide ? saturated<int64_t>(value) : saturated<int32_t>(value);
}

template <typename Real>
double nearest(int64_t value, ElementType from) {
  return from == ElementType::u64 ? static_cast<Real>(static_cast<uint64_t>(value))
                                  : static_cast<Real>(value);
}

Element rounded(double value, ElementType to) {
  return real(Tensor::of_reals(to, {}, {value}).real(0));
}

Element greatest(ElementType type) {
  if (is_float(type)) {
    return real(std::numeric_limits<double>::infinity());
  }
  const int unused = 64 - 8 * bytes_of(type) + (is_signed_integer(type) ? 1 : 0);
  return wrapped(std::numeric_limits<uint64_t>::max() >> unused, type);
}

}  // namespace

Element apply(Op op, ElementType type, Element left, Element right) {
  return is_float(type) ? apply_to_reals(op, left.real, right.real)
                        : apply_to_integers(op, type, left.integer, right.integer);
}

Element convert(Element value, ElementType from, ElementType to) {
  if (from == to) {
    return value;
  }
  if (to == ElementType::boolean) {
    return truth(is_float(from) ? value.real != 0 : value.integer != 0);
  }
  if (is_integer(to)) {
    return wrapped(is_float(from) ? truncated(value.real, to) : value.integer, to);
  }
  if (is_float(from)) {
    return rounded(value.real, to);
  }
  // By way of a double, a 64-bit integer would be rounded twice.
  return to == ElementType::f32 ? real(nearest<float>(value.integer, from))
                                : rounded(nearest<double>(value.integer, from), to);
}

Element reinterpret(Element value, ElementType from, ElementType to) {
  const Tensor stored = is_float(from) ? Tensor::of_reals(from, {}, {value.real})
                                       : Tensor::of_integers(from, {}, {value.integer});
  return Array(Tensor(to, {}, {stored.bytes().begin(), stored.bytes().end()})).elements[0];
}

Element identity_of(Op combine, ElementType type) {
  switch (combine) {
    case Op::multiply:
      return convert(truth(true), ElementType::boolean, type);
    case Op::minimum:
      return greatest(type);
    case Op::maximum:
      return apply(is_float(type) ? Op::negate : Op::bit_not, type, greatest(type));
    default:
      return {};
  }
}

}  // namespace frit::reference
