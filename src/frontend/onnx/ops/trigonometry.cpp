#include <limits>
#include <numbers>

#include "frontend/onnx/ops/common.h"

namespace frit::onnx {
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

// A rational guess is within 0.005, and each step of Newton's method cubes the error.
Array arc_tangent(const Array &x) {
  const Array size = unary(Op::abs, x);
  const Array is_steep = less(1, size);
  const Array slope = select(is_steep, 1 / size, size);
  Array angle = slope / (slope * slope * 0.28 + 1);
  for (int step = 0; step < (x.type() == ElementType::f64 ? 2 : 1); ++step) {
    const Array sine = unary(Op::sin, angle);
    const Array cosine = unary(Op::cos, angle);
    angle = angle - (sine - slope * cosine) / (cosine + slope * sine);
  }
  return with_sign_of(x, select(is_steep, std::numbers::pi / 2 - angle, angle));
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
  const Array inside = log_one_plus(size * 2 / (1 - size)) * 0.5;
  return with_sign_of(x, select(equal(size, 1), std::numeric_limits<double>::infinity(), inside));
}

template <Array (*function)(const Array &x)>
Results import_function(Call &call) {
  const Array x = float_input(call, 0);
  return {cast(function(widened(x)), x.type())};
}

}  // namespace

Importers trigonometry_importers() {
  return {
      {"Acos", 7, 1, import_function<arc_cosine>},
      {"Acosh", 9, 1, import_function<area_cosine>},
      {"Asin", 7, 1, import_function<arc_sine>},
      {"Asinh", 9, 1, import_function<area_sine>},
      {"Atan", 7, 1, import_function<arc_tangent>},
      {"Atanh", 9, 1, import_function<area_tangent>},
      {"Cosh", 9, 1, import_function<hyperbolic_cosine>},
      {"Sinh", 9, 1, import_function<hyperbolic_sine>},
      {"Tan", 7, 1, import_function<tangent>},
  };
}

}  // namespace frit::onnx
