// The ops that ONNX Runtime's optimiser fuses a transformer into.

#include <limits>

#include "frontend/onnx/ops/common.h"

namespace frit::onnx {
namespace {

constexpr double default_norm_epsilon = 1e-12F;

Array plus_input(const Array &x, const Call &call, size_t index) {
  return call.has_input(index) ? x + call.input(index) : x;
}

template <Op op>
Results import_biased(Call &call) {
  call.inputs_of_one_type();
  return {unary(op, plus_input(float_input(call, 0), call, 1))};
}

Results import_quick_gelu(Call &call) {
  const Array x = float_input(call, 0);
  return {cast(swish(widened(x), call.real("alpha", 1.702F)), x.type())};
}

Results import_fused_matmul(Call &call) {
  if (call.flag("transBatchA") || call.flag("transBatchB")) {
    fail("Frit does not have its transBatchA or transBatchB");
  }
  const auto operand = [&](size_t index, const std::string &transposed) {
    const Array x = float_input(call, index);
    return call.flag(transposed) && x.rank() > 1 ? move_axis(x, -1, -2) : x;
  };
  const Array left = operand(0, "transA");
  const Array right = operand(1, "transB");
  return {matmul(left, right) * call.real("alpha", 1)};
}

// The result, the mean, the reciprocal of the deviation, and the sum that was normalised.
template <bool is_centred>
Results import_skip_norm(Call &call) {
  const double epsilon = call.real("epsilon", default_norm_epsilon);
  const Array sum = plus_input(float_input(call, 0), call, is_centred ? 4 : 3) + call.input(1);
  const Array scaled = (is_centred ? layer_norm : rms_norm)(sum, {-1}, epsilon) * call.input(2);
  const Array wide = cast(sum, ElementType::f32);
  const Array average = mean(wide, {-1}, true);
  const Array centre =
      is_centred ? average : call.builder().filled(wide.type(), average.shape(), 0);
  const Array variance = mean(power(wide - centre, 2), {-1}, true);
  return {cast(is_centred ? plus_input(scaled, call, 3) : scaled, sum.type()), centre,
          1 / unary(Op::sqrt, variance + epsilon), sum};
}

Results import_embedding_norm(Call &call) {
  call.ignore("mask_index_type");
  const Array ids = input_of_rank(call, 0, 2);
  const Array places = call.has_input(8)
                           ? rows_at(call, 3, 8)
                           : take(call.input(3), positions(call.builder(), ids.shape(), 1), 0);
  Array sum = rows_at(call, 2, 0) + places;
  if (call.has_input(1)) {
    sum = sum + rows_at(call, 4, 1);
  }
  const Array normalised = layer_norm(sum, {-1}, call.real("epsilon", default_norm_epsilon));
  const Array lengths = call.has_input(7)
                            ? cast(reduce(Op::add, equal(call.input(7), 1), {1}), ElementType::i32)
                            : call.builder().filled(ElementType::i32, {ids.extent(0)}, 0);
  return {normalised * call.input(5) + call.input(6), lengths, sum};
}

// True where a key is seen, as an array that broadcasts to `scores`.
Array keys_seen(const Array &mask, const Shape &scores) {
  const Dim &batch = scores[0];
  const Array key = positions(mask.builder(), scores, 3);
  const auto bound = [&](const Dim &start) { return along(slice(mask, 0, start, batch), 0, 4); };
  if (mask.shape() == Shape{batch}) {
    return less(key, bound(0));
  }
  if (mask.shape() == Shape{batch * 2}) {
    return less(key, bound(0)) & less_equal(bound(batch), key);
  }
  if (mask.rank() != 2 && mask.rank() != 3) {
    fail("Frit takes a mask of lengths, of ends and starts, of keys, or of queries by keys; not {}",
         mask.text());
  }
  const Dim queries = mask.rank() == 3 ? mask.extent(1) : 1;
  return less(0, reshape(mask, {mask.extent(0), 1, queries, mask.extent(-1)}));
}

// `operands` are queries, keys and values by heads, of which `past` keys are from earlier calls.
Array attend(Call &call, const Results &operands, const Dim &past, size_t mask_input) {
  constexpr size_t bias_input = 5;
  Builder &builder = call.builder();
  const Array &queries = operands[0];
  const Shape scores = {queries.extent(0), queries.extent(1), queries.extent(2),
                        operands[1].extent(2)};
  AttentionOptions options{.mask = call.optional_input(bias_input)};
  const auto add = [&](const Array &bias) {
    options.mask = options.mask ? *options.mask + bias : bias;
  };
  const double hidden = call.real("mask_filter_value", -10000);
  if (call.has_input(mask_input)) {
    add(select(keys_seen(call.input(mask_input), scores), 0.0, hidden));
  }
  const bool has_spare_keys = !always_at_most(scores[3], past + scores[2]);
  if (call.flag("unidirectional") && past == 0 && !has_spare_keys) {
    options.causal = true;
  } else if (call.flag("unidirectional")) {
    const Array query = positions(builder, scores, 2);
    const Array is_seen = less_equal(positions(builder, scores, 3) - query, whole(builder, past));
    // As ONNX Runtime has it, the last query sees every key, however many there are.
    add(select(has_spare_keys ? is_seen | equal(query, whole(builder, scores[2] - 1)) : is_seen,
               0.0, -std::numeric_limits<double>::infinity()));
  }
  if (const double scale = call.real("scale", 0); scale != 0) {
    options.scale = scale;
  }
  return merged_heads(attention(queries, operands[1], operands[2], options));
}

Results import_attention(Call &call) {
  constexpr size_t past_input = 4;
  call.ignore("rotary_embedding_dim");
  if (call.flag("do_rotary") || call.flag("past_present_share_buffer")) {
    fail("Frit does not have its do_rotary or past_present_share_buffer");
  }
  const Array projected = plus_input(matmul(call.input(0), input_of_rank(call, 1, 2)), call, 2);
  const std::vector<int64_t> given = call.integers("qkv_hidden_sizes");
  const Shape widths =
      given.empty() ? Shape(3, projected.extent(-1) / 3) : Shape(given.begin(), given.end());
  if (widths.size() != 3 || widths[0] + widths[1] + widths[2] != projected.extent(-1)) {
    fail("cannot split {} into queries, keys and values of {}", projected.text(), text_of(widths));
  }
  Results operands;
  Dim start = 0;
  for (const Dim &width : widths) {
    operands.push_back(
        split_heads(slice(projected, -1, start, width), call.required<int64_t>("num_heads")));
    start = start + width;
  }
  if (!call.has_input(past_input) && !call.wants_output(1)) {
    return {attend(call, operands, 0, 3)};
  }
  Array present = stacked({operands[1], operands[2]}, 0);
  if (call.has_input(past_input)) {
    present = concat({input_of_rank(call, past_input, 5), present}, 3);
  }
  const Dim past = present.extent(3) - operands[1].extent(2);
  return {attend(call, {operands[0], take(present, Dim(0), 0), take(present, Dim(1), 0)}, past, 3),
          present};
}

Results import_multi_head_attention(Call &call) {
  constexpr size_t bias_input = 3;
  constexpr size_t past_keys_input = 6;
  if (!call.has_input(1) || !call.has_input(2)) {
    fail("Frit needs its queries, keys and values as three inputs, and not packed");
  }
  Results operands;
  Dim start = 0;
  for (size_t index = 0; index < 3; ++index) {
    Array x = call.input(index);
    // Keys and values that come by heads have had their bias.
    if (index == 0 || x.rank() != 4) {
      if (call.has_input(bias_input)) {
        x = x + slice(call.input(bias_input), 0, start, x.extent(-1));
      }
      x = split_heads(x, call.required<int64_t>("num_heads"));
    }
    start = start + x.extent(1) * x.extent(3);
    const size_t past_input = past_keys_input + index - 1;
    operands.push_back(
        index > 0 && call.has_input(past_input) ? concat({call.input(past_input), x}, 2) : x);
  }
  const Dim past = call.has_input(past_keys_input) ? call.input(past_keys_input).extent(2) : 0;
  return {attend(call, operands, past, 4), operands[1], operands[2]};
}

}  // namespace

Importers fused_importers() {
  return {
      {"com.microsoft.Attention", 0, 6, import_attention},
      {"com.microsoft.BiasGelu", 0, 2, import_biased<Op::gelu>},
      {"com.microsoft.EmbedLayerNormalization", 0, 9, import_embedding_norm},
      {"com.microsoft.FastGelu", 0, 2, import_biased<Op::gelu_tanh>},
      {"com.microsoft.FusedMatMul", 0, 2, import_fused_matmul},
      {"com.microsoft.Gelu", 0, 1, import_biased<Op::gelu>},
      {"com.microsoft.MultiHeadAttention", 0, 8, import_multi_head_attention},
      {"com.microsoft.QuickGelu", 0, 1, import_quick_gelu},
      {"com.microsoft.SkipLayerNormalization", 0, 5, import_skip_norm<true>},
      {"com.microsoft.SkipSimplifiedLayerNormalization", 0, 4, import_skip_norm<false>},
  };
}

}  // namespace frit::onnx
