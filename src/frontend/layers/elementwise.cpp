#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <utility>

#include "frontend/data_sizes.h"
#include "frontend/extents.h"
#include "frontend/layers.h"
#include "ir/compose.h"

namespace frit {
namespace {

ElementType signed_integer_of(int bytes) {
  return bytes == 2 ? ElementType::i16 : bytes == 4 ? ElementType::i32 : ElementType::i64;
}

ElementType type_beside(const Array &array, const Operand &other) {
  if (const auto *other_array = std::get_if<Array>(&other)) {
    return promoted(array.type(), other_array->type());
  }
  if (std::holds_alternative<double>(other)) {
    return is_float(array.type()) ? array.type() : ElementType::f32;
  }
  return array.type() == ElementType::boolean ? ElementType::i64 : array.type();
}

ElementType common_type(const Operand &left, const Operand &right) {
  if (const auto *array = std::get_if<Array>(&left)) {
    return type_beside(*array, right);
  }
  if (const auto *array = std::get_if<Array>(&right)) {
    return type_beside(*array, left);
  }
  const bool integers = std::holds_alternative<int>(left) && std::holds_alternative<int>(right);
  return integers ? ElementType::i64 : ElementType::f32;
}

Shape shape_of(const Operand &operand) {
  const auto *array = std::get_if<Array>(&operand);
  return array != nullptr ? array->shape() : Shape();
}

double number_of(const Operand &operand) {
  const auto *integer = std::get_if<int>(&operand);
  return integer != nullptr ? *integer : std::get<double>(operand);
}

// Casts before it broadcasts, so that the cast has the fewer elements.
Array conformed(Builder &builder, const Operand &operand, ElementType type, const Shape &shape) {
  if (const auto *array = std::get_if<Array>(&operand)) {
    return broadcast(cast(*array, type), shape);
  }
  return builder.filled(type, shape, number_of(operand));
}

std::optional<double> uniform_value(const Operand &operand) {
  const auto *array = std::get_if<Array>(&operand);
  return array != nullptr ? uniform_value(array->builder().graph(), array->value())
                          : number_of(operand);
}

// It is 0 for a count out of range: by that, products and quotients are both 0.
Array two_to_the(const Array &count, const Array &like) {
  if (!is_integer(like.type())) {
    fail("it takes integers, but is given {}", like.text());
  }
  const int bits = 8 * bytes_of(like.type());
  std::vector<int64_t> powers(bits + 1, 0);
  for (int bit = 0; bit < bits; ++bit) {
    powers[bit] = static_cast<int64_t>(uint64_t{1} << bit);
  }
  return take(like.builder().constant(Tensor::of_integers(like.type(), {bits + 1}, powers)),
              select(less(count, 0), bits, minimum(count, bits)), 0);
}

}  // namespace

ElementType promoted(ElementType left, ElementType right) {
  if (left == right || right == ElementType::boolean) {
    return left;
  }
  if (left == ElementType::boolean) {
    return right;
  }
  if (is_float(left) != is_float(right)) {
    return is_float(left) ? left : right;
  }
  if (is_narrow_float(left) && is_narrow_float(right) && bytes_of(left) == bytes_of(right)) {
    return ElementType::f32;
  }
  if (is_signed_integer(left) == is_signed_integer(right)) {
    return bytes_of(left) > bytes_of(right) ? left : right;
  }
  const auto [with_sign, without] =
      is_signed_integer(left) ? std::pair(left, right) : std::pair(right, left);
  if (without == ElementType::u64) {
    fail("no type holds both {} and {}: cast one of them", name_of(left), name_of(right));
  }
  return signed_integer_of(std::max(bytes_of(with_sign), 2 * bytes_of(without)));
}

Array cast(const Array &x, ElementType type) {
  Array source = x;
  if (is_fp8(type) && x.type() != type) {
    // Halfway past the largest number, a tie goes to the even code.
    const Array wide = cast(x, promoted(x.type(), ElementType::f32));
    const Array size = unary(Op::abs, wide);
    source = type == ElementType::f8e4m3
                 ? select(less(464, size), std::numeric_limits<double>::quiet_NaN(), wide)
                 : select(less(size, 61440), wide, wide * HUGE_VAL);
  }
  Builder &builder = x.builder();
  return builder.array(cast(builder.graph(), source.value(), type, builder.layer_name()));
}

Array saturating_cast(const Array &x, ElementType type) {
  if (!is_fp8(type)) {
    return cast(x, type);
  }
  const Array wide = cast(x, promoted(x.type(), ElementType::f32));
  const Array finite = type == ElementType::f8e4m3 ? wide : minimum(maximum(wide, -57344), 57344);
  Builder &builder = x.builder();
  return builder.array(cast(builder.graph(), finite.value(), type, builder.layer_name()));
}

Array step_cast(const Array &x, ElementType type) {
  if (std::minmax({x.type(), type}) != std::minmax({ElementType::bf16, ElementType::f32})) {
    return cast(x, type);
  }
  Builder &builder = x.builder();
  return builder.array(unrounded_cast(builder.graph(), x.value(), type, builder.layer_name()));
}

Array widened(const Array &x) {
  return is_narrow_float(x.type()) ? cast(x, ElementType::f32) : x;
}

Array unary(Op op, const Array &x) {
  const bool needs_real = info_of(op).types == OpTypes::real && !is_float(x.type());
  return x.builder().add(op, {needs_real ? cast(x, ElementType::f32) : x});
}

Array binary(Op op, const Operand &left, const Operand &right) {
  const auto *array = std::get_if<Array>(std::holds_alternative<Array>(left) ? &left : &right);
  if (array == nullptr) {
    fail("{} needs an array as one of its operands", name_of(op));
  }
  Builder &builder = array->builder();
  const ElementType type = common_type(left, right);
  const Shape shape = common_shape(builder, shape_of(left), shape_of(right));
  return builder.add(
      op, {conformed(builder, left, type, shape), conformed(builder, right, type, shape)});
}

Array select(const Array &condition, const Operand &if_true, const Operand &if_false) {
  Builder &builder = condition.builder();
  const ElementType type = common_type(if_true, if_false);
  const Shape shape = common_shape(builder, condition.shape(),
                                   common_shape(builder, shape_of(if_true), shape_of(if_false)));
  return builder.add(Op::select,
                     {broadcast(condition, shape), conformed(builder, if_true, type, shape),
                      conformed(builder, if_false, type, shape)});
}

Array operator-(const Array &x) {
  return unary(Op::negate, x);
}

Array operator+(const Operand &left, const Operand &right) {
  return binary(Op::add, left, right);
}

Array operator-(const Operand &left, const Operand &right) {
  return binary(Op::subtract, left, right);
}

Array operator*(const Operand &left, const Operand &right) {
  return binary(Op::multiply, left, right);
}

Array operator/(const Operand &left, const Operand &right) {
  return binary(Op::divide, left, right);
}

Array operator~(const Array &x) {
  return unary(Op::bit_not, x);
}

Array operator&(const Array &left, const Array &right) {
  return binary(Op::bit_and, left, right);
}

Array operator|(const Array &left, const Array &right) {
  return binary(Op::bit_or, left, right);
}

Array equal(const Operand &left, const Operand &right) {
  return binary(Op::equal, left, right);
}

Array less(const Operand &left, const Operand &right) {
  return binary(Op::less, left, right);
}

Array less_equal(const Operand &left, const Operand &right) {
  return binary(Op::less_equal, left, right);
}

Array minimum(const Operand &left, const Operand &right) {
  return binary(Op::minimum, left, right);
}

Array maximum(const Operand &left, const Operand &right) {
  return binary(Op::maximum, left, right);
}

Array power(const Array &base, const Operand &exponent) {
  if (uniform_value(exponent) != 2.0) {
    return binary(Op::power, base, exponent);
  }
  const Array factor = conformed(base.builder(), base, common_type(base, exponent),
                                 common_shape(base.builder(), base.shape(), shape_of(exponent)));
  return factor * factor;
}

Array modulo(const Array &dividend, const Array &divisor) {
  const Array truncated = binary(Op::remainder, dividend, divisor);
  if (is_unsigned_integer(truncated.type())) {
    return truncated;
  }
  const Array is_negative = less(divisor, 0);
  const Array has_wrong_sign = select(is_negative, less(0, truncated), less(truncated, 0));
  const Array floored = select(has_wrong_sign, truncated + divisor, truncated);
  if (!is_float(floored.type())) {
    return floored;
  }
  // A zero takes the divisor's sign as well.
  return select(equal(floored, 0), cast(select(is_negative, -0.0, 0.0), floored.type()), floored);
}

Array shift_left(const Array &x, const Array &count) {
  return x * two_to_the(count, x);
}

Array shift_right(const Array &x, const Array &count) {
  const Array factor = two_to_the(count, x);
  if (!is_signed_integer(x.type())) {
    return x / factor;
  }
  // A division truncates, so a negative number is inverted for it.
  const Array flip = -cast(less(x, 0), x.type());
  return binary(Op::bit_xor, binary(Op::bit_xor, x, flip) / factor, flip);
}

Array sign(const Array &x) {
  const Array otherwise = is_unsigned_integer(x.type()) ? x : select(less(x, 0), -1, x);
  return select(less(0, x), 1, otherwise);
}

Array is_nan(const Array &x) {
  return ~equal(x, x);
}

Array check(const Array &x, const Array &condition, Fault fault) {
  if (uniform_value(Operand(condition)) == 1.0) {
    return x;
  }
  return x.builder().add(Op::check, {x, broadcast(condition, x.shape())},
                         {{"fault", std::string(name_of(fault))}});
}

}  // namespace frit
