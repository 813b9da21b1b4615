#include "frontend/onnx/scalar_arithmetic.h"

#include <algorithm>
#include <cmath>

#include "frontend/extents.h"

namespace frit::onnx {
namespace {

// The whole numbers that a type holds with no gap.
Range exact_range(ElementType type) {
  if (is_float(type)) {
    const int digits = type == ElementType::f64 ? 53 : type == ElementType::f32 ? 24 : 8;
    return {-(int64_t{1} << digits), int64_t{1} << digits};
  }
  if (bytes_of(type) == 8) {
    return {is_signed_integer(type) ? -Range::unbounded : 0, Range::unbounded};
  }
  const int64_t count = int64_t{1} << (8 * bytes_of(type));
  return is_signed_integer(type) ? Range{-count / 2, count / 2 - 1} : Range{0, count - 1};
}

bool holds(ElementType type, const Dim &value) {
  const Range limits = exact_range(type);
  return (value.range().min >= limits.min || always_at_most(limits.min, value)) &&
         (value.range().max <= limits.max || always_at_most(value, limits.max));
}

std::optional<Dim> truncated_quotient(const Dim &dividend, const Dim &divisor) {
  const int direction = always_at_most(0, divisor) ? 1 : -1;
  const Dim size = divisor * direction;
  if (!always_at_most(0, size)) {
    return std::nullopt;
  }
  return (max(dividend, 0) / size - max(-dividend, 0) / size) * direction;
}

std::optional<Dim> whole_result(Op op, ElementType type, const Shape &operands) {
  const Dim &left = operands.front();
  const Dim &right = operands.back();
  const bool is_logic = type == ElementType::boolean;
  switch (op) {
    case Op::negate:
      return -left;
    case Op::abs:
      return max(left, -left);
    case Op::add:
      return left + right;
    case Op::subtract:
      return left - right;
    case Op::multiply:
      return left * right;
    case Op::divide:
      return truncated_quotient(left, right);
    case Op::remainder: {
      const std::optional<Dim> quotient = truncated_quotient(left, right);
      const bool is_known = quotient && one_if_equal(right, 0) == 0;
      return is_known ? std::optional(left - right * *quotient) : std::nullopt;
    }
    case Op::minimum:
      return min(left, right);
    case Op::maximum:
      return max(left, right);
    case Op::equal:
      return one_if_equal(left, right);
    case Op::less:
      return one_if_less(left, right);
    case Op::less_equal:
      return 1 - one_if_less(right, left);
    case Op::select:
      return left * operands[1] + (1 - left) * right;
    case Op::bit_not:
      return is_logic ? 1 - left : -1 - left;
    case Op::bit_and:
      return is_logic ? std::optional(min(left, right)) : std::nullopt;
    case Op::bit_or:
      return is_logic ? std::optional(max(left, right)) : std::nullopt;
    case Op::bit_xor:
      return is_logic ? std::optional(1 - one_if_equal(left, right)) : std::nullopt;
    default:
      return std::nullopt;
  }
}

// Only the ops that round correctly, so that float64 arithmetic gives each type's own result.
std::optional<double> real_result(Op op, double left, double right) {
  switch (op) {
    case Op::negate:
      return -left;
    case Op::abs:
      return std::abs(left);
    case Op::round:
      return std::nearbyint(left);
    case Op::floor:
      return std::floor(left);
    case Op::ceil:
      return std::ceil(left);
    case Op::sqrt:
      return std::sqrt(left);
    case Op::add:
      return left + right;
    case Op::subtract:
      return left - right;
    case Op::multiply:
      return left * right;
    case Op::divide:
      return left / right;
    case Op::minimum:
      return std::isnan(left) || left < right ? left : right;
    case Op::maximum:
      return std::isnan(left) || left > right ? left : right;
    case Op::equal:
      return left == right;
    case Op::less:
      return left < right;
    case Op::less_equal:
      return left <= right;
    default:
      return std::nullopt;
  }
}

double rounded(ElementType type, double value) {
  return Tensor::scalar(type, value).real(0);
}

std::optional<Number> cast_whole(ElementType type, const Dim &value) {
  if (type == ElementType::boolean) {
    return 1 - one_if_equal(value, 0);
  }
  const std::optional<int64_t> constant = value.constant();
  if (constant && is_float(type) && holds(ElementType::f64, value)) {
    return rounded(type, static_cast<double>(*constant));
  }
  return holds(type, value) ? std::optional<Number>(value) : std::nullopt;
}

std::optional<Number> cast_real(ElementType type, double value) {
  if (is_float(type)) {
    return rounded(type, value);
  }
  if (type == ElementType::boolean) {
    return Dim(value != 0 ? 1 : 0);
  }
  const bool fits = std::abs(value) < 0x1p62;
  return fits ? cast_whole(type, static_cast<int64_t>(value)) : std::nullopt;
}

// Floats that are whole and not negative count as integers do, for as long as their type is exact.
std::optional<Number> whole_real_result(Op op, ElementType type, const Numbers &operands) {
  Shape dims;
  for (const Number &operand : operands) {
    const std::optional<Dim> whole = as_whole(operand);
    if (!whole || !always_at_most(0, *whole)) {
      return std::nullopt;
    }
    dims.push_back(*whole);
  }
  if (op == Op::floor || op == Op::ceil || op == Op::round) {
    return dims.front();
  }
  const bool is_exact = op == Op::add || op == Op::subtract || op == Op::multiply ||
                        op == Op::minimum || op == Op::maximum;
  return is_exact ? cast_whole(type, whole_result(op, type, dims).value()) : std::nullopt;
}

template <typename Kind>
bool all_are(const Numbers &numbers) {
  return std::ranges::all_of(
      numbers, [](const Number &number) { return std::holds_alternative<Kind>(number); });
}

}  // namespace

std::optional<Dim> as_whole(const Number &number) {
  const auto *real = std::get_if<double>(&number);
  if (real == nullptr) {
    return std::get<Dim>(number);
  }
  const bool is_whole = std::abs(*real) < 0x1p53 && std::floor(*real) == *real;
  return is_whole ? std::optional<Dim>(static_cast<int64_t>(*real)) : std::nullopt;
}

std::optional<Number> evaluate_map(Op op, ElementType type, const Numbers &operands) {
  const Number &first = operands.front();
  if (op == Op::cast) {
    return all_are<Dim>(operands) ? cast_whole(type, std::get<Dim>(first))
                                  : cast_real(type, std::get<double>(first));
  }
  if (op == Op::check) {
    return first;  // The check itself stays, though nothing reads it.
  }
  if (all_are<double>(operands)) {
    const auto result = real_result(op, std::get<double>(first), std::get<double>(operands.back()));
    return result ? cast_real(type, *result) : std::nullopt;
  }
  if (all_are<Dim>(operands) && !is_float(type)) {
    Shape dims;
    for (const Number &operand : operands) {
      dims.push_back(std::get<Dim>(operand));
    }
    const std::optional<Dim> result = whole_result(op, type, dims);
    return result && holds(type, *result) ? std::optional<Number>(*result) : std::nullopt;
  }
  return is_float(type) ? whole_real_result(op, type, operands) : std::nullopt;
}

std::optional<Number> rounded_quotient(Op op, ElementType type, const Number &dividend,
                                       const Number &divisor) {
  const std::optional<Dim> left = as_whole(dividend);
  const std::optional<Dim> right = as_whole(divisor);
  // With a bit to spare, no quotient is near enough to a whole number to be rounded to it.
  if (!left || !right || !always_at_most(0, *left) || !always_at_most(1, *right) ||
      !holds(type, *left * 2) || !holds(type, *right)) {
    return std::nullopt;
  }
  return cast_whole(type, op == Op::ceil ? ceil_divide(*left, *right) : *left / *right);
}

}  // namespace frit::onnx
