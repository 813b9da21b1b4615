// The ops that ONNX Runtime's exporters write for a decoder.

#include <limits>

#include "frontend/onnx/ops/common.h"

namespace frit::onnx {
namespace {

// The rows of a table of cosines or sines at some positions.
Array angles_at(const Call &call, size_t table, const Array &places) {
  const Array rows = input_of_rank(call, table, 2);
  return take(rows, counted_from_start(places, rows.extent(0)), 0);
}

Results import_rotary_embedding(Call &call) {
  if (call.flag("is_packed_batching") || call.real("scale", 1) != 1) {
    fail("Frit does not have its is_packed_batching or scale");
  }
  call.ignore("rotary_embedding_dim");  // The tables' width says the same.
  Array x = call.input(0);
  int64_t heads = call.integer("num_heads", 0);
  if (x.rank() != 4) {
    const auto implied = (x.extent(-1) / (call.input(2).extent(-1) * 2)).constant();
    x = split_heads(x, heads > 0 ? heads : implied.value_or(0));
  }
  Array places = call.input(1);
  if (places.rank() < 2) {
    places = reshape(places, {1, 1}) + positions(call.builder(), {1, x.extent(2)}, 1);
  }
  const Array cosines = angles_at(call, 2, places);
  const Array result = rotated(x, cosines, angles_at(call, 3, places), call.flag("interleaved"));
  return {call.input(0).rank() == 3 ? merged_heads(result) : result};
}

// The positions of GroupQueryAttention's inputs.
enum Input : uint8_t {
  past_keys = 3,
  past_values,
  last_places,
  total_length,
  cosines,
  sines,
  position_ids,
  bias,
  head_sinks,
};

// Queries, keys and values, as [batch, heads, positions, depth].
Results operands_of(Call &call) {
  const int64_t heads = call.positive_integer("num_heads");
  const int64_t shared = call.positive_integer("kv_num_heads");
  if (call.has_input(1)) {
    return {split_heads(call.input(0), heads), split_heads(call.input(1), shared),
            split_heads(call.input(2), shared)};
  }
  const Array packed = split_heads(call.input(0), heads + 2 * shared);
  return {slice(packed, 1, 0, heads), slice(packed, 1, heads, shared),
          slice(packed, 1, heads + shared, shared)};
}

// Each row's past, then what is new, then zeros. `start` is [batch, 1, 1, 1].
Array present_of(const Call &call, size_t past, const Array &added, const Array &start,
                 const Dim &length) {
  Builder &builder = call.builder();
  const Shape shape = {added.extent(0), added.extent(1), length, added.extent(3)};
  const Array offset = positions(builder, shape, 2) - start;
  const Array last = whole(builder, added.extent(2) - 1);
  const Array fresh = gather(added, broadcast(clamped(offset, 0, last), shape), 2);
  const Array rest = select(less_equal(offset, last), fresh, 0);
  if (!call.has_input(past)) {
    return select(less(offset, 0), 0, rest);
  }
  const Array before = input_of_rank(call, past, 4);
  return select(less(offset, 0), pad_axis(before, 2, 0, length - before.extent(2), 0), rest);
}

// With a cap on the scores, or one more term in each softmax.
Array spelled_attention(Call &call, const Results &operands, const AttentionOptions &options) {
  Array scores = attention_steps(operands[0], operands[1], options, call.real("softcap", 0))[2];
  const Dim keys = scores.extent(3);
  if (call.has_input(head_sinks) || call.integer("smooth_softmax", -1) == 1) {
    const Array sink = call.has_input(head_sinks) ? along(call.input(head_sinks), 1, 4)
                                                  : call.builder().filled(scores.type(), {}, 0);
    scores = concat({scores, broadcast(sink, slice(scores, 3, 0, 1).shape())}, 3);
  }
  const Array values = repeat_heads(widened(operands[2]), scores.extent(1));
  return cast(matmul(slice(softmax(scores), 3, 0, keys), values), operands[0].type());
}

Results import_group_query_attention(Call &call) {
  Builder &builder = call.builder();
  Results operands = operands_of(call);
  const Dim batch = operands[0].extent(0);
  const Dim count = operands[0].extent(2);
  const Dim past = call.has_input(past_keys) ? call.input(past_keys).extent(2) : 0;
  const Dim total = call.extent(total_length);
  call.scope().translation().mask_lengths.emplace_back(total, past + count);
  const Dim length = max(total, past);

  // The rows of a first prompt are padded on the right, and start at 0.
  const Array ends = reshape(call.indices(last_places, total), {batch, 1, 1, 1}) + 1;
  const Array is_prompt = equal(whole(builder, total), whole(builder, count));
  const Array after_past = select(is_prompt, 0, ends - whole(builder, count));
  const Array start = call.checked(
      after_past, less_equal(0, after_past) & less_equal(after_past, whole(builder, past)),
      Fault::index);
  const Array query = start + positions(builder, {1, 1, count, 1}, 2);
  const bool is_interleaved = call.flag("rotary_interleaved");
  if (call.flag("do_rotary")) {
    const Array places =
        call.has_input(position_ids) ? call.input(position_ids) : reshape(query, {batch, count});
    const Array cosine = angles_at(call, cosines, places);
    const Array sine = angles_at(call, sines, places);
    operands[0] = rotated(operands[0], cosine, sine, is_interleaved);
    operands[1] = rotated(operands[1], cosine, sine, is_interleaved);
  }
  operands[1] = present_of(call, past_keys, operands[1], start, length);
  operands[2] = present_of(call, past_values, operands[2], start, length);

  const Array key = positions(builder, {1, 1, 1, length}, 3);
  Array is_seen = less(key, ends);
  if (call.flag("causal", true)) {
    is_seen = is_seen & less_equal(key, query);
  }
  if (const int64_t window = call.integer("local_window_size", -1); window > 0) {
    is_seen = is_seen & less(minimum(query, ends - 1) - whole(builder, window), key);
  }
  const Array added = call.has_input(bias)
                          ? pad_axis(call.input(bias), 3, 0, length - call.input(bias).extent(3), 0)
                          : builder.filled(operands[0].type(), {}, 0);
  AttentionOptions options{.mask =
                               select(is_seen, added, -std::numeric_limits<double>::infinity())};
  if (const double scale = call.real("scale", 0); scale != 0) {
    options.scale = scale;
  }
  const bool is_smooth = call.integer("smooth_softmax", -1) == 1 || call.has_input(head_sinks);
  const bool is_plain = call.real("softcap", 0) <= 0 && !is_smooth;
  return {merged_heads(is_plain ? attention(operands[0], operands[1], operands[2], options)
                                : spelled_attention(call, operands, options)),
          operands[1], operands[2]};
}

}  // namespace

Importers decoder_importers() {
  return {
      {"com.microsoft.GroupQueryAttention", 0, head_sinks + 1, import_group_query_attention},
      {"com.microsoft.RotaryEmbedding", 0, 4, import_rotary_embedding},
  };
}

}  // namespace frit::onnx
