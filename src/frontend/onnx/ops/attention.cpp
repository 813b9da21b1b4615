#include <cmath>
#include <limits>

#include "frontend/onnx/importers.h"

namespace frit::onnx {
namespace {

constexpr double unseen = -std::numeric_limits<double>::infinity();

// The positions of the op's inputs.
constexpr size_t mask_input = 3;
constexpr size_t past_keys_input = 4;
constexpr size_t past_values_input = 5;
constexpr size_t lengths_input = 6;

// An input as [batch, heads, positions, depth].
Array by_heads(Call &call, size_t index, const std::string &attribute) {
  const Array x = call.input(index);
  const int64_t heads = call.integer(attribute, 0);
  if (x.rank() == 4) {
    return x;
  }
  if (x.rank() != 3 || heads < 1 || !always_divides(heads, x.extent(2))) {
    fail("input {} needs rank 4, or rank 3 and a {} that divides its last axis, but is {}", index,
         attribute, x.text());
  }
  return transpose(reshape(x, {x.extent(0), x.extent(1), heads, x.extent(2) / heads}),
                   {0, 2, 1, 3});
}

Array after_past(const Call &call, size_t index, const Array &present) {
  return call.has_input(index) ? concat({call.input(index), present}, 2) : present;
}

// All that is added to the scores, built up from the mask and the rules of who sees whom.
class Bias {
 public:
  Bias(Call &call, const Array &queries, const Array &keys, bool is_causal)
      : type_(queries.type()) {
    if (call.has_input(mask_input)) {
      add_mask(call.input(mask_input), keys.extent(2));
    }
    Builder &builder = call.builder();
    const Shape shape = {queries.extent(2), keys.extent(2)};
    const Indices axes = axes_of(shape);
    const Dim past = call.has_input(past_keys_input) ? call.input(past_keys_input).extent(2) : 0;
    // How far each key lies ahead of each query.
    Array ahead = builder.iota(shape, axes[1] - axes[0] - past);
    if (call.has_input(lengths_input)) {
      const Array lengths = reshape(call.input(lengths_input), {queries.extent(0), 1, 1, 1});
      ahead = builder.iota(shape, axes[1] - axes[0] + shape[0]) - lengths;
      keep(less(builder.iota(shape, axes[1]), lengths));
    }
    if (is_causal) {
      keep(less_equal(ahead, 0));
    }
    if (const int64_t size = call.integer("left_window_size", -1); size >= 0) {
      keep(less_equal(-ahead, whole(builder, size)));
    }
    if (const int64_t size = call.integer("right_window_size", -1); size >= 0) {
      keep(less_equal(ahead, whole(builder, size)));
    }
  }

  const std::optional<Array> &values() const { return values_; }

 private:
  static Array whole(Builder &builder, int64_t value) {
    return builder.constant(Tensor::of_integers(ElementType::i64, {}, {value}));
  }

  void add_mask(const Array &mask, const Dim &keys) {
    const Array bias = mask.type() == ElementType::boolean ? select(mask, 0.0, unseen) : mask;
    Shape after(mask.rank(), 0);
    after[mask.axis(-1)] = keys - mask.extent(-1);
    if (after.back().range().max < 0) {
      fail("the mask {} is longer than the {} keys", mask.text(), keys.text());
    }
    values_ = pad(cast(bias, type_), Shape(mask.rank(), 0), after, unseen);
  }

  void keep(const Array &is_seen) {
    values_ = select(is_seen, values_ ? *values_ : is_seen.builder().filled(type_, {}, 0), unseen);
  }

  ElementType type_;
  std::optional<Array> values_;
};

// The steps of attention, spelled out: the scores, capped, biased, and as probabilities.
Results steps_of(const Array &queries, const Array &keys, const AttentionOptions &options,
                 double cap) {
  const Array product =
      matmul(widened(queries), move_axis(repeat_heads(widened(keys), queries.extent(1)), -1, -2));
  const Array depth = cast(queries.builder().iota({}, queries.extent(3)), product.type());
  const Array scores = options.scale ? product * *options.scale : product / unary(Op::sqrt, depth);
  const Array capped = cap > 0 ? unary(Op::tanh, scores / cap) * cap : scores;
  if (!options.mask) {
    return {scores, capped, capped, softmax(capped)};
  }
  const Array bias = broadcast(*options.mask, scores.shape());
  const Array biased = capped + bias;
  const Array sees_nothing = equal(reduce(Op::maximum, bias, {-1}, true), unseen);
  return {scores, capped, biased, select(sees_nothing, 0, softmax(biased))};
}

Array merged_heads(const Array &x) {
  return reshape(transpose(x, {0, 2, 1, 3}), {x.extent(0), x.extent(2), x.extent(1) * x.extent(3)});
}

Results import_attention(Call &call) {
  // The softmax is never narrower than f32.
  call.ignore("softmax_precision");
  if (call.has_input(past_keys_input) != call.has_input(past_values_input) ||
      (call.has_input(past_keys_input) && call.has_input(lengths_input))) {
    fail("past_key and past_value must come together, and without nonpad_kv_seqlen");
  }
  const Array queries = by_heads(call, 0, "q_num_heads");
  const Array keys = after_past(call, past_keys_input, by_heads(call, 1, "kv_num_heads"));
  const Array values = after_past(call, past_values_input, by_heads(call, 2, "kv_num_heads"));
  const std::optional<double> scale = call.find<double>("scale");
  const bool is_causal = call.flag("is_causal");
  const double cap = call.real("softcap", 0);
  const int64_t shown_step = call.integer("qk_matmul_output_mode", 0);
  if (shown_step < 0 || shown_step > 3) {
    fail("qk_matmul_output_mode is {}, but must be 0 to 3", shown_step);
  }

  // The steps are dead code unless they are shown, or the attention primitive cannot serve.
  const Results steps =
      steps_of(queries, keys, {scale, Bias(call, queries, keys, is_causal).values()}, cap);
  const bool is_primitive = cap <= 0 && (scale || queries.extent(3).constant());
  // The primitive's own causal rule starts at the first key.
  const bool has_offset = call.has_input(past_keys_input) || call.has_input(lengths_input);
  const AttentionOptions options = {
      scale, Bias(call, queries, keys, is_causal && has_offset).values(), is_causal && !has_offset};
  const Array mixed = is_primitive ? attention(queries, keys, values, options)
                                   : matmul(steps.back(), repeat_heads(values, queries.extent(1)));
  const Array result = cast(mixed, queries.type());
  return {call.input(0).rank() == 3 ? merged_heads(result) : result, keys, values,
          cast(steps[shown_step], queries.type())};
}

}  // namespace

Importers attention_importers() {
  return {{"Attention", 23, 7, import_attention}};
}

}  // namespace frit::onnx
