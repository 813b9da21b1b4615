#include <cmath>
#include <limits>

#include "frontend/onnx/nodes.h"
#include "frontend/onnx/ops/common.h"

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
  return x.rank() == 4 ? x : split_heads(x, heads);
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
  void add_mask(const Array &mask, const Dim &keys) {
    const Array bias = mask.type() == ElementType::boolean ? select(mask, 0.0, unseen) : mask;
    const Dim missing = keys - mask.extent(-1);
    if (missing.range().max < 0) {
      fail("the mask {} is longer than the {} keys", mask.text(), keys.text());
    }
    values_ = pad_axis(cast(bias, type_), -1, 0, missing, unseen);
  }

  void keep(const Array &is_seen) {
    values_ = select(is_seen, values_ ? *values_ : is_seen.builder().filled(type_, {}, 0), unseen);
  }

  ElementType type_;
  std::optional<Array> values_;
};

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
      attention_steps(queries, keys, {scale, Bias(call, queries, keys, is_causal).values()}, cap);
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

Results import_flex_attention(Call &call) {
  const Array queries = input_of_rank(call, 0, 4);
  const Array keys = input_of_rank(call, 1, 4);
  const Array values = input_of_rank(call, 2, 4);
  const Array scores = attention_steps(queries, keys, {call.find<double>("scale")}, 0).front();
  const std::optional<int64_t> precision = call.find<int64_t>("softmax_precision");
  const auto modified = [&](const std::string &name, const Array &x) {
    const std::optional<Subgraph> graph = call.find<Subgraph>(name);
    if (graph && (*graph)->outputs.size() != 1) {
      fail("its {} must have one output", name);
    }
    return graph ? import_subgraph(call.scope(), **graph, {x}).front() : x;
  };
  const Array stated = precision ? cast(scores, element_type_of(*precision)) : scores;
  const Array weights = modified("prob_mod", softmax(modified("score_mod", stated)));
  return {cast(matmul(weights, repeat_heads(values, queries.extent(1))), values.type())};
}

Results import_rotary_embedding(Call &call) {
  const Array x = by_heads(call, 0, "num_heads");
  const int64_t given = call.integer("rotary_embedding_dim", 0);
  const Dim half = (given != 0 ? given : x.extent(3)) / 2;
  const auto table = [&](size_t index) {
    const Array rows = call.has_input(3) ? rows_at(call, index, 3) : call.input(index);
    return reshape(rows, {rows.extent(0), x.extent(2), half});
  };
  const Array cosines = table(1);
  const Array result = rotated(x, cosines, table(2), call.flag("interleaved"));
  return {call.input(0).rank() == 3 ? merged_heads(result) : result};
}

}  // namespace

Importers attention_importers() {
  return {
      {"ai.onnx.preview.FlexAttention", 0, 3, import_flex_attention},
      {"Attention", 23, 7, import_attention},
      {"RotaryEmbedding", 23, 4, import_rotary_embedding},
  };
}

}  // namespace frit::onnx
