// A transform is a matrix product with the roots of unity, or two smaller ones.

#include <cmath>
#include <numbers>

#include "frontend/extents.h"
#include "frontend/layers.h"

namespace frit {
namespace {

// Up to this length, one product is faster than two smaller ones and the transposes between them.
constexpr int64_t longest_product = 512;

template <typename Function>
Complex each(const Complex &x, const Function &function) {
  return {function(x.real), x.imaginary ? std::optional(function(*x.imaginary)) : std::nullopt};
}

// `right` has both its parts.
template <typename Multiply>
Complex product(const Complex &left, const Complex &right, const Multiply &multiply) {
  const Complex first = each(right, [&](const Array &part) { return multiply(left.real, part); });
  if (!left.imaginary) {
    return first;
  }
  const Complex second =
      each(right, [&](const Array &part) { return multiply(*left.imaginary, part); });
  return {first.real - second.imaginary.value(), first.imaginary.value() + second.real};
}

// The greatest factor up to its square root, or 1 if it is better not split.
int64_t factor_of(const Dim &length) {
  const int64_t fixed = length.constant().value_or(0);
  auto factor = fixed > longest_product ? static_cast<int64_t>(std::sqrt(fixed)) : 1;
  while (fixed % factor != 0) {
    --factor;
  }
  return factor;
}

// Element [j, k] is exp(sign * 2 pi i * j * k / length). Only `length` of them differ.
Complex roots(const Array &like, const Shape &shape, const Dim &length, int sign) {
  Builder &builder = like.builder();
  const Array whole = builder.iota({}, length);
  const Array steps = builder.iota({length}, Dim::axis(0, length));
  const Array angles =
      cast(steps, ElementType::f64) * (sign * 2 * std::numbers::pi) / cast(whole, ElementType::f64);
  const Indices axes = axes_of(shape);
  const Array powers =
      binary(Op::remainder, builder.iota(shape, axes[0]) * builder.iota(shape, axes[1]), whole);
  return each({unary(Op::cos, angles), unary(Op::sin, angles)},
              [&](const Array &part) { return take(cast(part, like.type()), powers, 0); });
}

Complex of_rows(Complex x, const Dim &length, const Dim &count, int sign) {
  const Dim given = x.real.extent(-1);
  const int64_t height = factor_of(length);
  if (height == 1) {
    return product(x, roots(x.real, {given, count}, length, sign), matmul);
  }

  // Cooley and Tukey's way: a row is a matrix, which is transformed down, turned, and across.
  const Dim width = length / height;
  const Shape outer = subshape(x.real.shape(), 0, x.real.rank() - 1);
  const Shape none(outer.size(), 0);
  x = each(x, [&](const Array &part) {
    return reshape(pad(part, joined({none, {0}}), joined({none, {length - given}}), 0),
                   joined({outer, {height, width}}));
  });
  x = product(fourier(x, -2, height, height, sign), roots(x.real, {height, width}, length, sign),
              [](const Array &left, const Array &right) { return left * right; });
  return each(of_rows(x, width, width, sign), [&](const Array &part) {
    return slice(reshape(move_axis(part, -1, -2), joined({outer, {length}})), -1, 0, count);
  });
}

}  // namespace

Complex fourier(const Complex &x, int64_t axis, const Dim &length, const Dim &count, int sign) {
  const Complex rows =
      each(x, [&](const Array &part) { return move_axis(widened(part), axis, -1); });
  return each(of_rows(rows, length, count, sign),
              [&](const Array &part) { return move_axis(part, -1, axis); });
}

}  // namespace frit
