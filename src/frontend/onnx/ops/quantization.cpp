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

Quantized with_zero(const Array &values, const std::optional<Array> &zero) {
  return {values, zero ? *zero : values.builder().filled(values.type(), {}, 0)};
}

Array integer_matmul(Call &call, const Operands &at) {
  return quantized_matmul(
      with_zero(call.input(at.left), for_rows(call.optional_input(at.left_zero))),
      with_zero(call.input(at.right), call.optional_input(at.right_zero)));
}

// The primitive takes only floats. f64 holds every sum exactly, and f32 to far within one step of a
// requantised result.
Array integer_convolution(Call &call, const Operands &at, ElementType type) {
  const auto operand = [&](size_t index, size_t zero_index, int64_t axis) {
    const Array x = call.input(index);
    const std::optional<Array> zero = call.optional_input(zero_index);
    return cast(centred(x, zero ? spread(*zero, x, axis) : zero), type);
  };
  const Array image = operand(at.left, at.left_zero, 1);
  const Array filters = operand(at.right, at.right_zero, 0);
  return convolution(image, filters, {}, window_of(call), call.integer("group", 1));
}

constexpr Operands plain_operands = {0, 2, 1, 3};
constexpr Operands scaled_operands = {0, 2, 3, 5};

Results import_integer_matmul(Call &call) {
  return {integer_matmul(call, plain_operands)};
}

Results import_integer_convolution(Call &call) {
  return {cast(integer_convolution(call, plain_operands, ElementType::f64), ElementType::i32)};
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
  Array sums = integer_convolution(call, scaled_operands, ElementType::f32);
  if (call.has_input(8)) {
    sums = sums + spread(call.input(8), sums, 1);
  }
  return {requantized(call, sums, reshape(call.input(1), {}), spread(call.input(4), sums, 1))};
}

// The rest are ONNX Runtime's own, which its quantiser and its optimiser write.

Array plus_bias(const Call &call, const Array &x, size_t index) {
  return call.has_input(index) ? x + widened(call.input(index)) : x;
}

Results import_matmul_to_float(Call &call) {
  const Array scale = widened(for_rows(call.input(2)).value()) * widened(call.input(3));
  return {
      cast(plus_bias(call, integer_matmul(call, {0, 4, 1, 5}) * scale, 6), call.input(2).type())};
}

// As DynamicQuantizeLinear does, with a scale of 1 where all is 0.
Results import_dynamic_matmul(Call &call) {
  const Array x = widened(float_input(call, 0));
  const Array least = minimum(reduce(Op::minimum, x, axes_from(x, 0)), 0);
  const Array range = maximum(reduce(Op::maximum, x, axes_from(x, 0)), 0) - least;
  const Array scale = select(equal(range, 0), 1, range / 255);
  const Array zero = saturated(0 - least / scale, ElementType::u8);
  const Array sums = quantized_matmul({quantized(x / scale, zero), zero},
                                      with_zero(call.input(1), call.optional_input(3)));
  return {cast(plus_bias(call, sums * (scale * widened(call.input(2))), 4), call.input(0).type())};
}

// Of the three inputs from `first` on: values, their scale, and their zero point if they have one.
Array dequantized(const Call &call, size_t first) {
  const Array x = call.input(first);
  const auto zero =
      call.has_input(first + 2) ? std::optional(reshape(call.input(first + 2), {})) : std::nullopt;
  return centred(x, zero) * reshape(call.input(first + 1), {});
}

// By the scale at `first`, and the zero point after it.
Results quantized_result(const Call &call, const Array &x, size_t first) {
  const Array zero = call.has_input(first + 1) ? reshape(call.input(first + 1), {})
                                               : call.builder().filled(call.input(0).type(), {}, 0);
  return {quantized(x / reshape(call.input(first), {}), zero)};
}

Results import_scaled_gemm(Call &call) {
  const auto operand = [&](size_t index, const char *flag) {
    const Array matrix = input_of_rank(call, index, 2);
    return with_zero(call.flag(flag) ? move_axis(matrix, 0, 1) : matrix,
                     call.optional_input(index + 2));
  };
  const Array sums = quantized_matmul(operand(0, "transA"), operand(3, "transB"));
  const Array result = (call.has_input(6) ? sums + call.input(6) : sums) *
                       (reshape(call.input(1), {}) * call.input(4) * call.real("alpha", 1));
  return call.has_input(7) ? quantized_result(call, result, 7) : Results{result};
}

template <Op op>
Results import_scaled_binary(Call &call) {
  return quantized_result(call, binary(op, dequantized(call, 0), dequantized(call, 3)), 6);
}

Results import_scaled_sigmoid(Call &call) {
  return quantized_result(call, unary(Op::sigmoid, dequantized(call, 0)), 3);
}

Results import_scaled_leaky_relu(Call &call) {
  const Array x = dequantized(call, 0);
  return quantized_result(call, select(less(x, 0), x * call.real("alpha", 0.01F), x), 3);
}

template <bool is_global>
Results import_scaled_average_pool(Call &call) {
  const int64_t channels = call.flag("channels_last") ? -1 : 1;
  const Array x = move_axis(dequantized(call, 0), channels, 1);
  const Array means = is_global
                          ? mean(x, axes_from(x, 2), true)
                          : average_pool(x, pool_window_of(call), call.flag("count_include_pad"));
  return quantized_result(call, move_axis(means, 1, channels), 3);
}

Results import_scaled_concat(Call &call) {
  Results parts = {dequantized(call, 2)};
  for (size_t first = 5; first < call.input_count(); first += 3) {
    parts.push_back(dequantized(call, first));
  }
  const Array whole = concat(parts, call.required<int64_t>("axis"));
  return {quantized(whole / reshape(call.input(0), {}), reshape(call.input(1), {}))};
}

// The first `count` numbers in each of `rows` equal runs of bytes, with the first in the low bits.
Array unpacked(const Array &bytes, const Dim &rows, const Dim &count, int64_t bits) {
  const int64_t each = 8 / bits;
  const Dim length = element_count(bytes.shape()) / rows;
  if (bytes.type() != ElementType::u8 || !always_at_most(count, length * each)) {
    fail("{} cannot hold {} rows of {} numbers of {} bits", bytes.text(), rows.text(), count.text(),
         bits);
  }
  const Array whole = cast(reshape(bytes, {rows, length, 1}), ElementType::i32);
  Results parts;
  for (int64_t shift = 0; shift < 8; shift += bits) {
    parts.push_back((whole / (1 << shift)) &
                    whole.builder().filled(whole.type(), {}, (1 << bits) - 1));
  }
  return slice(reshape(concat(parts, 2), {rows, length * each}), 1, 0, count);
}

Results import_few_bits_matmul(Call &call) {
  // It permits a rougher product, and asks for none.
  call.ignore("accuracy_level");
  const Dim depth = call.positive_integer("K");
  const Dim columns = call.positive_integer("N");
  const int64_t block = call.positive_integer("block_size");
  const int64_t bits = call.integer("bits", 4);
  if ((bits != 2 && bits != 4 && bits != 8) || call.has_input(4)) {
    fail("it takes weights of 2, 4 or 8 bits, and no g_idx");
  }
  const Dim blocks = ceil_divide(depth, block);
  const Array values = unpacked(call.input(1), columns, depth, bits);
  const auto by_blocks = [&](const Array &each) {
    return spread(widened(reshape(each, {columns, blocks})), values, 1, block);
  };
  const Array zero =
      !call.has_input(3) ? call.builder().filled(ElementType::i32, {}, 1 << (bits - 1))
      : is_float(call.input(3).type()) ? by_blocks(call.input(3))
                                       : by_blocks(unpacked(call.input(3), columns, blocks, bits));
  const Array x = float_input(call, 0);
  const Array weights = cast((values - zero) * by_blocks(call.input(2)), x.type());
  return {cast(plus_bias(call, matmul(x, move_axis(weights, 0, 1)), 5), x.type())};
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
      {"com.microsoft.DynamicQuantizeMatMul", 0, 5, import_dynamic_matmul},
      {"com.microsoft.MatMulIntegerToFloat", 0, 7, import_matmul_to_float},
      {"com.microsoft.MatMulNBits", 0, 6, import_few_bits_matmul},
      {"com.microsoft.QGemm", 0, 9, import_scaled_gemm},
      {"com.microsoft.QLinearAdd", 0, 8, import_scaled_binary<Op::add>},
      {"com.microsoft.QLinearAveragePool", 0, 5, import_scaled_average_pool<false>},
      {"com.microsoft.QLinearConcat", 0, Importer::any_number, import_scaled_concat},
      {"com.microsoft.QLinearGlobalAveragePool", 0, 5, import_scaled_average_pool<true>},
      {"com.microsoft.QLinearLeakyRelu", 0, 5, import_scaled_leaky_relu},
      {"com.microsoft.QLinearMul", 0, 8, import_scaled_binary<Op::multiply>},
      {"com.microsoft.QLinearSigmoid", 0, 5, import_scaled_sigmoid},
  };
}

}  // namespace frit::onnx
