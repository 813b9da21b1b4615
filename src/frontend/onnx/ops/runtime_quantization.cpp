// ONNX Runtime's own quantised ops, which its quantiser and its optimiser write.

#include "frontend/onnx/ops/quantization.h"
#include "ir/codes.h"

namespace frit::onnx {
namespace {

Array plus_bias(const Call &call, const Array &x, size_t index) {
  return call.has_input(index) ? x + widened(call.input(index)) : x;
}

Results import_matmul_to_float(Call &call) {
  const Array scale = widened(for_rows(call.input(2))) * widened(call.input(3));
  return {cast(plus_bias(call, integer_matmul(call, 0, 4, 1, 5) * scale, 6), call.input(2).type())};
}

Results import_dynamic_matmul(Call &call) {
  const auto [values, scale, zero] = quantize_dynamically(widened(float_input(call, 0)));
  const Array weights = call.input(1);
  const Array sums =
      matmul(centred(values, zero), centred(weights, zero_point(call, 3, weights.type())));
  return {cast(plus_bias(call, sums * (scale * widened(call.input(2))), 4), call.input(0).type())};
}

// Of the three inputs from `first` on: values, their scale, and their zero point if they have one.
Array dequantized(const Call &call, size_t first) {
  const Array x = call.input(first);
  return centred(x, reshape(zero_point(call, first + 2, x.type()), {})) *
         reshape(call.input(first + 1), {});
}

// By the scale at `first`, and the zero point after it.
Results quantized_result(const Call &call, const Array &x, size_t first) {
  const Array zero = reshape(zero_point(call, first + 1, call.input(0).type()), {});
  return {quantized(x / reshape(call.input(first), {}), zero)};
}

Results import_scaled_gemm(Call &call) {
  const auto operand = [&](size_t index, const char *flag) {
    const Array matrix = input_of_rank(call, index, 2);
    return centred(call.flag(flag) ? move_axis(matrix, 0, 1) : matrix,
                   zero_point(call, index + 2, matrix.type()));
  };
  const Array sums = matmul(operand(0, "transA"), operand(3, "transB"));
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
  const Array whole = reshape(bytes, {rows, length});
  Builder &builder = bytes.builder();
  return bits == 8 ? slice(whole, 1, 0, count)
                   : builder.array(unpack_bytes(builder.graph(), whole.value(), count,
                                                static_cast<int>(bits)));
}

int64_t bits_of(Call &call) {
  const int64_t bits = call.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) {
    fail("it takes weights of 2, 4 or 8 bits");
  }
  return bits;
}

Results import_few_bits_matmul(Call &call) {
  // It permits a rougher product, and asks for none.
  call.ignore("accuracy_level");
  const Dim depth = call.positive_integer("K");
  const Dim columns = call.positive_integer("N");
  const int64_t block = call.positive_integer("block_size");
  const int64_t bits = bits_of(call);
  if (call.has_input(4)) {
    fail("it takes no g_idx");
  }
  const Dim blocks = ceil_divide(depth, block);
  const Array values = unpacked(call.input(1), columns, depth, bits);
  const auto by_blocks = [&](const Array &each, ElementType type) {
    return spread(cast(reshape(each, {columns, blocks}), type), values, 1, block);
  };
  const Array zero =
      !call.has_input(3) ? call.builder().filled(ElementType::i32, {}, 1 << (bits - 1))
      : is_float(call.input(3).type())
          ? by_blocks(call.input(3), ElementType::f32)
          : by_blocks(unpacked(call.input(3), columns, blocks, bits), ElementType::i32);
  const Array x = float_input(call, 0);
  const Array weights =
      cast((values - zero) * by_blocks(call.input(2), ElementType::f32), x.type());
  return {cast(plus_bias(call, matmul(x, move_axis(weights, 0, 1)), 5), x.type())};
}

// Bytes hold several numbers along their last axis, and count from the middle of their range.
Results import_block_quantized_gather(Call &call) {
  const bool is_packed = !call.scope().has_four_bits(call.input(0));
  const int64_t bits = bits_of(call);
  const Array scales = float_input(call, 2);
  const auto numbers_in = [&](const Array &bytes, const Dim &count) {
    Shape shape = bytes.shape();
    shape.at(bytes.axis(-1)) = count;
    return is_packed
               ? reshape(unpacked(bytes, element_count(shape) / max(count, 1), count, bits), shape)
               : bytes;
  };
  const Array values = numbers_in(call.input(0), call.input(0).extent(-1) * (8 / bits));
  const auto by_blocks = [&](const Array &each) {
    return spread(each, values, call.integer("quantize_axis", 1), call.integer("block_size", 128));
  };
  const Array zero = call.has_input(3) ? by_blocks(numbers_in(call.input(3), scales.extent(-1)))
                                       : call.builder().filled(ElementType::i32, {},
                                                               is_packed ? 1 << (bits - 1) : 0);
  const Array table = cast(centred(values, zero) * by_blocks(widened(scales)), scales.type());
  return {take(table, call.input(1), call.integer("gather_axis", 0))};
}

}  // namespace

Importers runtime_quantization_importers() {
  return {
      {"com.microsoft.DynamicQuantizeMatMul", 0, 5, import_dynamic_matmul},
      {"com.microsoft.GatherBlockQuantized", 0, 4, import_block_quantized_gather},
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
