#include "frontend/onnx/ops/quantization.h"

#include <algorithm>

namespace frit::onnx {

Array spread(const Array &values, const Array &x, int64_t axis, int64_t block) {
  if (element_count(values.shape()) == 1) {
    return reshape(values, {});
  }
  if (block <= 0) {
    return broadcast(along(values, x.axis(axis), x.rank()), x.shape());
  }
  Shape blocks = x.shape();
  blocks[x.axis(axis)] = ceil_divide(x.extent(axis), block);
  if (values.shape() != blocks) {
    fail("{} in blocks of {} needs {} scales, not {}", x.text(), block, text_of(blocks),
         values.text());
  }
  Indices indices = axes_of(x.shape());
  indices[x.axis(axis)] = indices[x.axis(axis)] / block;
  return reindex(values, x.shape(), indices);
}

Array for_rows(const Array &values) {
  if (values.rank() != 1) {
    return values;
  }
  return values.extent(0) == 1 ? reshape(values, {}) : along(values, 0, 2);
}

Array zero_point(const Call &call, size_t index, ElementType type) {
  if (!call.has_input(index)) {
    return call.builder().filled(type, {}, 0);
  }
  const Array zero = call.input(index);
  if (zero.rank() == 1 && zero.extent(0) != 0 && !call.scope().has_four_bits(zero) &&
      call.is_known(index)) {
    const Numbers numbers = call.known_numbers(index);
    if (std::ranges::count(numbers, numbers[0]) == std::ssize(numbers)) {
      const auto *integer = std::get_if<Dim>(&numbers.front());
      return call.builder().filled(zero.type(), {},
                                   integer != nullptr ? static_cast<double>(integer->evaluate({}))
                                                      : std::get<double>(numbers[0]));
    }
  }
  return zero;
}

Array centred(const Array &x, const Array &zero) {
  if (!is_integer(x.type()) && !is_fp8(x.type())) {
    fail("it takes integers or floats of 8 bits, but is given {}", x.text());
  }
  const ElementType type = is_integer(x.type()) ? ElementType::i32 : ElementType::f32;
  return cast(x, type) - cast(zero, type);
}

Array quantized(const Array &scaled, const Array &zero) {
  return saturated(unary(Op::round, widened(scaled)) + zero, zero.type());
}

Array integer_matmul(const Call &call, size_t left, size_t left_zero, size_t right,
                     size_t right_zero) {
  const Array rows = call.input(left);
  const Array columns = call.input(right);
  return matmul(centred(rows, for_rows(zero_point(call, left_zero, rows.type()))),
                centred(columns, zero_point(call, right_zero, columns.type())));
}

DynamicallyQuantized quantize_dynamically(const Array &x) {
  const Array least = minimum(reduce(Op::minimum, x, axes_from(x, 0)), 0);
  const Array range = maximum(reduce(Op::maximum, x, axes_from(x, 0)), 0) - least;
  const Array scale = select(equal(range, 0), 1, range / 255);
  const Array zero = saturated(0 - least / scale, ElementType::u8);
  return {quantized(x / scale, zero), scale, zero};
}

namespace {

Array parameter(Call &call, const Array &values) {
  return spread(values, call.input(0), call.integer("axis", 1), call.integer("block_size", 0));
}

ElementType type_or(Call &call, const std::string &attribute, ElementType otherwise) {
  const int64_t code = call.integer(attribute, 0);
  return code != 0 ? element_type_of(code) : otherwise;
}

Results import_quantize(Call &call) {
  const bool saturates = call.flag("saturate", true);
  const Array scale = parameter(call, call.input(1));
  const ElementType precision =
      type_or(call, "precision", is_float(scale.type()) ? scale.type() : ElementType::f64);
  // Arithmetic in a half type may round late, so its rounding is spelled out.
  const Array scaled =
      cast(widened(cast(call.input(0), precision)) / widened(cast(scale, precision)), precision);
  const bool has_four_bits = call.has_input(2) && call.scope().has_four_bits(call.input(2));
  if (has_four_bits) {
    call.ignore("output_dtype");
  }
  const Array zero = parameter(
      call,
      zero_point(call, 2,
                 has_four_bits ? ElementType::u8 : type_or(call, "output_dtype", ElementType::u8)));
  if (is_fp8(zero.type())) {
    const Array moved = widened(scaled) + widened(zero);
    return {saturates ? saturating_cast(moved, zero.type()) : cast(moved, zero.type())};
  }
  const Array codes = quantized(scaled, zero);
  const int least = is_signed_integer(zero.type()) ? -8 : 0;
  return {has_four_bits ? minimum(maximum(codes, least), least + 15) : codes};
}

Results import_dequantize(Call &call) {
  const Array x = call.input(0);
  const Array scale = parameter(call, call.input(1));
  return {cast(centred(x, parameter(call, zero_point(call, 2, x.type()))) * widened(scale),
               type_or(call, "output_dtype", scale.type()))};
}

Results import_dynamic_quantize(Call &call) {
  const auto [values, scale, zero] = quantize_dynamically(widened(float_input(call, 0)));
  return {values, scale, zero};
}

// The primitive takes only floats. f64 holds every sum exactly, and f32 to far within one step of a
// requantised result.
Array integer_convolution(Call &call, size_t right, size_t right_zero, ElementType type) {
  const auto operand = [&](size_t index, size_t zero_index, int64_t axis) {
    const Array x = call.input(index);
    return cast(centred(x, spread(zero_point(call, zero_index, x.type()), x, axis)), type);
  };
  const Array image = operand(0, 2, 1);
  const Array filters = operand(right, right_zero, 0);
  return convolution(image, filters, {}, window_of(call), call.integer("group", 1));
}

Results import_integer_matmul(Call &call) {
  return {integer_matmul(call, 0, 2, 1, 3)};
}

Results import_integer_convolution(Call &call) {
  return {cast(integer_convolution(call, 1, 3, ElementType::f64), ElementType::i32)};
}

Array requantized(const Call &call, const Array &sums, const Array &left, const Array &right) {
  const Array scaled =
      sums * (widened(left) * widened(right) / widened(reshape(call.input(6), {})));
  const Array zero = reshape(call.input(7), {});
  return is_fp8(zero.type()) ? saturating_cast(scaled + widened(zero), zero.type())
                             : quantized(scaled, zero);
}

Results import_scaled_matmul(Call &call) {
  return {
      requantized(call, integer_matmul(call, 0, 2, 3, 5), for_rows(call.input(1)), call.input(4))};
}

Results import_scaled_convolution(Call &call) {
  Array sums = integer_convolution(call, 3, 5, ElementType::f32);
  if (call.has_input(8)) {
    sums = sums + spread(call.input(8), sums, 1);
  }
  return {requantized(call, sums, reshape(call.input(1), {}), spread(call.input(4), sums, 1))};
}

}  // namespace

Importers quantization_importers() {
  return {
      {"ConvInteger", 10, 4, import_integer_convolution},
      {"DequantizeLinear", 10, 3, import_dequantize},
      {"DynamicQuantizeLinear", 11, 1, import_dynamic_quantize},
      {"MatMulInteger", 10, 4, import_integer_matmul},
      {"QLinearConv", 10, 9, import_scaled_convolution},
      {"QLinearMatMul", 10, 8, import_scaled_matmul},
      {"QuantizeLinear", 10, 3, import_quantize},
  };
}

}  // namespace frit::onnx
