// The C library's functions that are not ops, spelled with those that are.

#include <limits>
#include <map>
#include <numbers>

#include "frontend/layers.h"

namespace frit {
namespace {

// Beyond this, x * x + 1 rounds to x * x in every type.
constexpr double large = 0x1p28;

Array root(const Array &x) {
  return unary(Op::sqrt, x);
}

// An odd function of `x`, from its value at |x|.
Array with_sign_of(const Array &x, const Array &result) {
  return select(less(x, 0), -result, select(equal(x, 0), x, result));
}

Array tangent(const Array &x) {
  return unary(Op::sin, x) / unary(Op::cos, x);
}

// Less 0, 45 or 90 degrees, the angle is within 22.5 of 0, where its Taylor series is short.
Array arc_tangent(const Array &x) {
  using std::numbers::pi, std::numbers::sqrt2;
  const Array size = unary(Op::abs, x);
  const Array is_flat = less(size, sqrt2 - 1);
  const Array is_steep = less(sqrt2 + 1, size);
  const Array slope = select(is_flat, size, select(is_steep, -1, size - 1)) /
                      select(is_flat, 1, select(is_steep, size, size + 1));
  const Array square = slope * slope;
  const int last = x.type() == ElementType::f64 ? 41 : 17;
  Operand series = 1.0 / last;
  for (int order = last - 2; order > 0; order -= 2) {
    series = 1.0 / order - square * series;
  }
  const Array rest = slope * series;
  return with_sign_of(x, select(is_flat, rest, select(is_steep, rest + pi / 2, rest + pi / 4)));
}

Array arc_sine(const Array &x) {
  return arc_tangent(x / root((1 - x) * (1 + x)));
}

Array arc_cosine(const Array &x) {
  return arc_tangent(root((1 - x) / (1 + x))) * 2;
}

Array hyperbolic_cosine(const Array &x) {
  // exp(x) itself overflows before the result does.
  const Array half = unary(Op::exp, unary(Op::abs, x) * 0.5);
  return half * 0.5 * half + 0.5 / half / half;
}

Array hyperbolic_sine(const Array &x) {
  return unary(Op::tanh, x) * hyperbolic_cosine(x);
}

Array log_one_plus_any(const Array &x) {
  return select(equal(x, std::numeric_limits<double>::infinity()), x, log_one_plus(x));
}

// `small` is the result less its 1 inside a logarithm; a large `size` would overflow in it.
Array area(const Array &size, const Array &small) {
  return select(less(large, size), unary(Op::log, size) + std::numbers::ln2, log_one_plus(small));
}

Array area_sine(const Array &x) {
  const Array size = unary(Op::abs, x);
  return with_sign_of(x, area(size, size + x * x / (root(x * x + 1) + 1)));
}

Array area_cosine(const Array &x) {
  return area(x, (x - 1) + root(x - 1) * root(x + 1));
}

Array area_tangent(const Array &x) {
  const Array size = unary(Op::abs, x);
  return with_sign_of(x, log_one_plus_any(size * 2 / (1 - size)) * 0.5);
}

}  // namespace

Array exp_minus_one(const Array &x) {
  return unary(Op::tanh, x * 0.5) * (unary(Op::exp, x) + 1);
}

// The quotient makes up for what the sum rounded away.
Array log_one_plus(const Array &x) {
  const Array sum = x + 1;
  return select(equal(sum, 1), x, unary(Op::log, sum) * (x / (sum - 1)));
}

Array elementary(const std::string &name, const Array &x) {
  static const std::map<std::string, Array (*)(const Array &)> functions = {
      {"acos", arc_cosine},        {"acosh", area_cosine},   {"asin", arc_sine},
      {"asinh", area_sine},        {"atan", arc_tangent},    {"atanh", area_tangent},
      {"cosh", hyperbolic_cosine}, {"expm1", exp_minus_one}, {"log1p", log_one_plus_any},
      {"sinh", hyperbolic_sine},   {"tan", tangent}};
  const auto found = functions.find(name);
  if (found == functions.end()) {
    fail("there is no function '{}'", name);
  }
  return cast(found->second(widened(x)), x.type());
}

}  // namespace frit
