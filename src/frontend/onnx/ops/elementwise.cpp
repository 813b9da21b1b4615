#include <cctype>
#include <limits>
#include <tuple>

#include "frontend/layers/bitcast.h"
#include "frontend/onnx/ops/common.h"

namespace frit::onnx {
namespace {

template <Op op>
Results import_unary(Call &call) {
  const Array x = call.input(0);
  // Erf takes integers at some opsets, and gives them.
  return {cast(unary(op, x), x.type())};
}

// ONNX has the C library's names, with a capital.
Results import_elementary(Call &call) {
  std::string name = call.op();
  name[0] = static_cast<char>(std::tolower(name[0]));
  return {elementary(name, float_input(call, 0))};
}

template <Op op>
Results import_binary(Call &call) {
  call.inputs_of_one_type();
  return {binary(op, call.input(0), call.input(1))};
}

template <Op op>
Results import_swapped(Call &call) {
  call.inputs_of_one_type();
  return {binary(op, call.input(1), call.input(0))};
}

Array fold(Op op, const std::vector<Array> &arrays) {
  Array result = arrays.front();
  for (size_t index = 1; index < arrays.size(); ++index) {
    result = binary(op, result, arrays[index]);
  }
  return result;
}

template <Op op>
Results import_variadic(Call &call) {
  return {fold(op, call.inputs_of_one_type())};
}

Results import_mean(Call &call) {
  const std::vector<Array> inputs = call.inputs_of_one_type();
  return {fold(Op::add, inputs) / static_cast<int>(inputs.size())};
}

Results import_pow(Call &call) {
  const Array base = call.input(0);
  const Array exponent = call.input(1);
  if (base.type() == exponent.type()) {
    return {power(base, exponent)};
  }
  const bool is_whole = !is_float(base.type()) && !is_float(exponent.type());
  const Array wide = is_float(base.type())
                         ? widened(base)
                         : cast(base, is_whole ? ElementType::i64 : ElementType::f64);
  const Array wide_exponent = is_whole ? cast(exponent, ElementType::i64) : exponent;
  return {cast(power(wide, wide_exponent), base.type())};
}

Results of_division(const Call &call, const Array &result) {
  call.inputs_of_one_type();
  return {is_float(result.type()) ? result
                                  : call.checked(result, ~equal(call.input(1), 0), Fault::divisor)};
}

Results import_div(Call &call) {
  return of_division(call, call.input(0) / call.input(1));
}

Results import_mod(Call &call) {
  const Array x = call.input(0);
  return of_division(
      call, call.flag("fmod") ? binary(Op::remainder, x, call.input(1)) : modulo(x, call.input(1)));
}

Results import_reciprocal(Call &call) {
  return {1 / call.input(0)};
}

Results import_sign(Call &call) {
  return {sign(call.input(0))};
}

Results import_is_nan(Call &call) {
  return {is_nan(call.input(0))};
}

Results import_is_inf(Call &call) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const Array x = call.input(0);
  const Array never = call.builder().filled(ElementType::boolean, x.shape(), 0);
  const Array above = call.flag("detect_positive", true) ? equal(x, infinity) : never;
  const Array below = call.flag("detect_negative", true) ? equal(x, -infinity) : never;
  return {above | below};
}

Results import_where(Call &call) {
  call.inputs_of_one_type(1);
  return {select(call.input(0), call.input(1), call.input(2))};
}

Results import_clip(Call &call) {
  call.inputs_of_one_type();
  Array x = call.input(0);
  for (const auto &[op, name, index] :
       {std::tuple(Op::maximum, "min", 1), std::tuple(Op::minimum, "max", 2)}) {
    if (call.has_input(index)) {
      x = binary(op, x, reshape(call.input(index), {}));
    } else if (const auto limit = call.opset() < 11 ? call.find<double>(name) : std::nullopt) {
      x = binary(op, x, *limit);
    }
  }
  return {x};
}

Results cast_to(Call &call, ElementType type) {
  // It is for a type that Frit lacks.
  call.ignore("round_mode");
  return {call.flag("saturate", true) ? saturating_cast(call.input(0), type)
                                      : cast(call.input(0), type)};
}

Results import_cast(Call &call) {
  return cast_to(call, element_type_of(call.required<int64_t>("to")));
}

Results import_cast_like(Call &call) {
  return cast_to(call, call.input(1).type());
}

Results import_bit_cast(Call &call) {
  return {bitcast(call.input(0), element_type_of(call.required<int64_t>("to")))};
}

Results import_bit_shift(Call &call) {
  call.inputs_of_one_type();
  call.required<std::string>("direction");
  const bool is_left = call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return {(is_left ? shift_left : shift_right)(call.input(0), call.input(1))};
}

Results import_identity(Call &call) {
  return {call.input(0)};
}

bool is_known_zero(const Call &call, size_t index) {
  const Number number = call.known_number(index);
  return number == Number(Dim(0)) || number == Number(0.0);
}

Results import_dropout(Call &call) {
  call.ignore("ratio");
  call.ignore("seed");
  const bool is_training = call.has_input(2) && !is_known_zero(call, 2);
  if (is_training && !(call.has_input(1) && is_known_zero(call, 1))) {
    fail("Frit does not have its training mode: export the model for inference");
  }
  const Array x = call.input(0);
  const ElementType mask_type = call.opset() < 10 ? x.type() : ElementType::boolean;
  return {x, call.builder().filled(mask_type, x.shape(), 1)};
}

}  // namespace

Importers elementwise_importers() {
  return {
      {"Abs", 6, 1, import_unary<Op::abs>},
      {"Acos", 7, 1, import_elementary},
      {"Acosh", 9, 1, import_elementary},
      {"Add", 7, 2, import_binary<Op::add>},
      {"And", 7, 2, import_binary<Op::bit_and>},
      {"Asin", 7, 1, import_elementary},
      {"Asinh", 9, 1, import_elementary},
      {"Atan", 7, 1, import_elementary},
      {"Atanh", 9, 1, import_elementary},
      {"BitCast", 26, 1, import_bit_cast},
      {"BitShift", 11, 2, import_bit_shift},
      {"BitwiseAnd", 18, 2, import_binary<Op::bit_and>},
      {"BitwiseNot", 18, 1, import_unary<Op::bit_not>},
      {"BitwiseOr", 18, 2, import_binary<Op::bit_or>},
      {"BitwiseXor", 18, 2, import_binary<Op::bit_xor>},
      {"Cast", 6, 1, import_cast},
      {"CastLike", 15, 2, import_cast_like},
      {"Ceil", 6, 1, import_unary<Op::ceil>},
      {"Clip", 6, 3, import_clip},
      {"Cos", 7, 1, import_unary<Op::cos>},
      {"Cosh", 9, 1, import_elementary},
      {"Div", 7, 2, import_div},
      {"Dropout", 7, 3, import_dropout},
      {"Equal", 7, 2, import_binary<Op::equal>},
      {"Erf", 9, 1, import_unary<Op::erf>},
      {"Exp", 6, 1, import_unary<Op::exp>},
      {"Floor", 6, 1, import_unary<Op::floor>},
      {"Greater", 7, 2, import_swapped<Op::less>},
      {"GreaterOrEqual", 12, 2, import_swapped<Op::less_equal>},
      {"Identity", 1, 1, import_identity},
      {"IsInf", 10, 1, import_is_inf},
      {"IsNaN", 9, 1, import_is_nan},
      {"Less", 7, 2, import_binary<Op::less>},
      {"LessOrEqual", 12, 2, import_binary<Op::less_equal>},
      {"Log", 6, 1, import_unary<Op::log>},
      {"Max", 6, Importer::any_number, import_variadic<Op::maximum>},
      {"Mean", 6, Importer::any_number, import_mean},
      {"Min", 6, Importer::any_number, import_variadic<Op::minimum>},
      {"Mod", 10, 2, import_mod},
      {"Mul", 7, 2, import_binary<Op::multiply>},
      {"Neg", 6, 1, import_unary<Op::negate>},
      {"Not", 1, 1, import_unary<Op::bit_not>},
      {"Or", 7, 2, import_binary<Op::bit_or>},
      {"Pow", 7, 2, import_pow},
      {"Reciprocal", 6, 1, import_reciprocal},
      {"Round", 11, 1, import_unary<Op::round>},
      {"Sigmoid", 6, 1, import_unary<Op::sigmoid>},
      {"Sign", 9, 1, import_sign},
      {"Sin", 7, 1, import_unary<Op::sin>},
      {"Sinh", 9, 1, import_elementary},
      {"Sqrt", 6, 1, import_unary<Op::sqrt>},
      {"Sub", 7, 2, import_binary<Op::subtract>},
      {"Sum", 6, Importer::any_number, import_variadic<Op::add>},
      {"Tan", 7, 1, import_elementary},
      {"Tanh", 6, 1, import_unary<Op::tanh>},
      {"Where", 9, 3, import_where},
      {"Xor", 7, 2, import_binary<Op::bit_xor>},
  };
}

}  // namespace frit::onnx
