#include "frontend/onnx/ops/common.h"

namespace frit::onnx {
namespace {

// A scale or a zero point, with one value for all of `x`, for each index of `axis`, or for each
// block along it; as an array that broadcasts to `x`.
Array spread(const Array &values, const Array &x, int64_t axis, int64_t block = 0) {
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

Array parameter(Call &call, size_t index) {
  return spread(call.input(index), call.input(0), call.integer("axis", 1),
                call.integer("block_size", 0));
}

ElementType type_or(Call &call, const std::string &attribute, ElementType otherwise) {
  const int64_t code = call.integer(attribute, 0);
  return code != 0 ? element_type_of(code) : otherwise;
}

// The rounding comes before the zero point, which would change how a tie goes.
Array quantized(const Array &scaled, const Array &zero) {
  return saturated(unary(Op::round, widened(scaled)) + zero, zero.type());
}

Results import_quantize(Call &call) {
  // It is for 8-bit floats.
  call.ignore("saturate");
  const Array scale = parameter(call, 1);
  const ElementType precision =
      type_or(call, "precision", is_float(scale.type()) ? scale.type() : ElementType::f64);
  const ElementType type = type_or(call, "output_dtype", ElementType::u8);
  // Arithmetic in a half type may round late, so its rounding is spelled out.
  const Array scaled =
      cast(widened(cast(call.input(0), precision)) / widened(cast(scale, precision)), precision);
  return {quantized(scaled,
                    call.has_input(2) ? parameter(call, 2) : call.builder().filled(type, {}, 0))};
}

Array centred(const Array &x, const std::optional<Array> &zero) {
  if (!is_integer(x.type())) {
    fail("it takes integers, but is given {}", x.text());
  }
  const Array wide = cast(x, ElementType::i32);
  return zero ? wide - cast(*zero, ElementType::i32) : wide;
}

Results import_dequantize(Call &call) {
  const Array scale = parameter(call, 1);
  const auto zero = call.has_input(2) ? std::optional(parameter(call, 2)) : std::nullopt;
  return {cast(centred(call.input(0), zero) * widened(scale),
               type_or(call, "output_dtype", scale.type()))};
}

// A vector for the left operand of a matmul has one value a row.
std::optional<Array> for_rows(const std::optional<Array> &values) {
  if (values && values->rank() == 1) {
    return values->extent(0) == 1 ? reshape(*values, {}) : along(*values, 0, 2);
  }
  return values;
}

// The sums of an integer product, of the inputs at these positions.
struct Operands {
  size_t left;
  size_t left_zero;
  size_t right;
  size_t right_zero;
};

Array integer_matmul(Call &call, const Operands &at) {
  return matmul(centred(call.input(at.left), for_rows(call.optional_input(at.left_zero))),
                centred(call.input(at.right), call.optional_input(at.right_zero)));
}

// The primitive takes only floats, and f64 holds every sum exactly.
Array integer_convolution(Call &call, const Operands &at) {
  const auto operand = [&](size_t index, size_t zero_index, int64_t axis) {
    const Array x = call.input(index);
    const std::optional<Array> zero = call.optional_input(zero_index);
    return cast(centred(x, zero ? spread(*zero, x, axis) : zero), ElementType::f64);
  };
  const Array image = operand(at.left, at.left_zero, 1);
  const Array filters = operand(at.right, at.right_zero, 0);
  return cast(convolution(image, filters, {}, window_of(call), call.integer("group", 1)),
              ElementType::i32);
}

constexpr Operands plain_operands = {0, 2, 1, 3};
constexpr Operands scaled_operands = {0, 2, 3, 5};

Results import_integer_matmul(Call &call) {
  return {integer_matmul(call, plain_operands)};
}

Results import_integer_convolution(Call &call) {
  return {integer_convolution(call, plain_operands)};
}

Array requantized(const Call &call, const Array &sums, const Array &left, const Array &right) {
  const Array scale = widened(left) * widened(right) / widened(reshape(call.input(6), {}));
  return quantized(sums * scale, reshape(call.input(7), {}));
}

Results import_scaled_matmul(Call &call) {
  const Array sums = integer_matmul(call, scaled_operands);
  const Array left = call.input(1);
  return {requantized(call, sums, for_rows(left).value_or(left), call.input(4))};
}

Results import_scaled_convolution(Call &call) {
  Array sums = integer_convolution(call, scaled_operands);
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
      {"MatMulInteger", 10, 4, import_integer_matmul},
      {"QLinearConv", 10, 9, import_scaled_convolution},
      {"QLinearMatMul", 10, 8, import_scaled_matmul},
      {"QuantizeLinear", 10, 3, import_quantize},
  };
}

}  // namespace frit::onnx
