#include <algorithm>
#include <cmath>
#include <functional>

#include "frontend/control_flow.h"
#include "frontend/data_sizes.h"
#include "frontend/onnx/ops/quantization.h"

namespace frit::onnx {
namespace {

// The positions of the inputs of RNN, GRU and LSTM.
constexpr size_t bias_input = 3;
constexpr size_t lengths_input = 4;
constexpr size_t first_state_input = 5;
constexpr size_t peephole_input = 7;
constexpr size_t first_scale_input = 8;

// Each activation that has an alpha or a beta takes the next from one list.
class Parameters {
 public:
  Parameters(Call &call, const std::string &name)
      : values_(call.find<std::vector<double>>(name).value_or(std::vector<double>())) {}

  bool were_given() const { return !values_.empty(); }
  double next(double otherwise) { return used_ < values_.size() ? values_[used_++] : otherwise; }

 private:
  std::vector<double> values_;
  size_t used_ = 0;
};

Activation activation_named(const std::string &name, Parameters &alphas, Parameters &betas) {
  if (name == "Sigmoid" || name == "Tanh") {
    return [op = name == "Tanh" ? Op::tanh : Op::sigmoid](const Array &x) { return unary(op, x); };
  }
  if (name == "Relu" || name == "Softplus") {
    return name == "Relu" ? relu : softplus;
  }
  if (name == "Softsign") {
    return [](const Array &x) { return x / (unary(Op::abs, x) + 1); };
  }
  if (name == "LeakyRelu") {
    return [alpha = alphas.next(0.01)](const Array &x) { return leaky_relu(x, alpha); };
  }
  if (name == "ThresholdedRelu") {
    return [alpha = alphas.next(1)](const Array &x) { return select(less(alpha, x), x, 0); };
  }
  if (name == "Elu") {
    return [alpha = alphas.next(1)](const Array &x) { return elu(x, alpha); };
  }
  if (name == "HardSigmoid") {
    return [alpha = alphas.next(0.2), beta = betas.next(0.5)](const Array &x) {
      return hard_sigmoid(x, alpha, beta);
    };
  }
  if (name == "Affine") {
    return
        [alpha = alphas.next(1), beta = betas.next(0)](const Array &x) { return x * alpha + beta; };
  }
  if (name == "ScaledTanh") {
    return [alpha = alphas.next(1), beta = betas.next(1)](const Array &x) {
      return unary(Op::tanh, x * beta) * alpha;
    };
  }
  fail("there is no activation '{}'", name);
}

// One for each role. Where the directions differ in it, it picks by the first axis.
std::vector<Activation> activations_of(Call &call, const std::vector<std::string> &defaults,
                                       size_t directions) {
  const auto given = call.find<std::vector<std::string>>("activations");
  const size_t count = defaults.size() * directions;
  if (given && given->size() < count) {
    fail("it needs {} activations, but has {}", count, given->size());
  }
  Parameters alphas(call, "activation_alpha");
  Parameters betas(call, "activation_beta");
  const std::optional<double> clip = call.find<double>("clip");
  std::vector<Activation> activations;
  for (size_t index = 0; index < count; ++index) {
    const size_t role = index % defaults.size();
    const Activation plain =
        activation_named(given ? (*given)[index] : defaults[role], alphas, betas);
    // The third acts on an LSTM's cell, which is not clipped.
    const bool is_clipped = clip && role < 2;
    activations.emplace_back(
        [=](const Array &x) { return plain(is_clipped ? clamped(x, -*clip, *clip) : x); });
  }
  for (size_t role = 0; defaults.size() + role < count; ++role) {
    const size_t other = defaults.size() + role;
    if (given && ((*given)[role] != (*given)[other] || alphas.were_given() || betas.were_given())) {
      activations[role] = [first = activations[role], second = activations[other]](const Array &x) {
        return select(equal(positions(x.builder(), x.shape(), 0), 0), first(x), second(x));
      };
    }
  }
  return activations;
}

struct Layer {
  Recurrence::Cell cell;
  int64_t gates;
  size_t states;
  std::vector<std::string> activations;
  bool is_quantized = false;
};

void check_shape(const Array &x, const Shape &shape, const char *role) {
  if (x.shape() != shape) {
    fail("its {} must be {}, but is {}", role, text_of(shape), x.text());
  }
}

// Quantised ones are transposed, and have a scale and a zero point for each direction or column.
Array weights_at(const Call &call, size_t index, const Layer &layer) {
  if (!layer.is_quantized) {
    return call.input(index);
  }
  const Array codes = move_axis(input_of_rank(call, index, 3), 1, 2);
  const auto fitting = [&](size_t offset) {
    const Array values = call.input(first_scale_input + 2 * (index - 1) + offset);
    return reshape(values, {codes.extent(0), values.rank() == 2 ? codes.extent(1) : 1, 1});
  };
  return centred(codes, fitting(1)) * fitting(0);
}

Results import_layer(Call &call, const Layer &layer) {
  const bool is_batch_first = call.flag("layout");
  const auto in_layout = [&](const Array &x) { return is_batch_first ? move_axis(x, 0, 1) : x; };
  const Array x = in_layout(input_of_rank(call, 0, 3));
  const std::string way = call.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = way == "bidirectional" ? 2 : 1;
  const Array input_weights = weights_at(call, 1, layer);
  const Array weights = weights_at(call, 2, layer);
  const std::optional<int64_t> hidden_size = call.find<int64_t>("hidden_size");
  const Dim width = hidden_size ? *hidden_size : weights.extent(-1);
  const Dim gates = width * layer.gates;
  check_shape(input_weights, {directions, gates, x.extent(2)}, "W");
  check_shape(weights, {directions, gates, width}, "R");
  Recurrence recurrence{.cell = layer.cell,
                        .input_weights = input_weights,
                        .weights = weights,
                        .activations = activations_of(call, layer.activations, directions),
                        .is_reversed = way == "reverse",
                        .couples_gates = layer.states == 2 && call.flag("input_forget"),
                        .peepholes = call.optional_input(peephole_input)};
  if (call.has_input(bias_input)) {
    check_shape(call.input(bias_input), {directions, gates * 2}, "B");
    recurrence.input_bias = slice(call.input(bias_input), 1, 0, gates);
    recurrence.bias = slice(call.input(bias_input), 1, gates, gates);
  }
  if (recurrence.peepholes) {
    check_shape(*recurrence.peepholes, {directions, width * 3}, "P");
  }
  if (call.has_input(lengths_input)) {
    recurrence.lengths = call.indices(lengths_input, x.extent(0) + 1);
  }
  const Shape state = {directions, x.extent(1), width};
  for (size_t index = first_state_input; recurrence.states.size() < layer.states; ++index) {
    recurrence.states.push_back(call.has_input(index) ? fitted(in_layout(call.input(index)), state)
                                                      : call.builder().filled(x.type(), state, 0));
    check_shape(recurrence.states.back(), state, "initial state");
  }
  Results results = recur(x, recurrence);
  std::transform(results.begin() + 1, results.end(), results.begin() + 1, in_layout);
  results.front() = is_batch_first ? move_axis(results.front(), 2, 0) : results.front();
  return results;
}

Results import_rnn(Call &call) {
  return import_layer(call, {Recurrence::Cell::plain, 1, 1, {"Tanh"}});
}

Results import_gru(Call &call) {
  const auto cell = call.flag("linear_before_reset") ? Recurrence::Cell::gru_that_resets_after
                                                     : Recurrence::Cell::gru;
  return import_layer(call, {cell, 3, 1, {"Sigmoid", "Tanh"}});
}

template <bool is_quantized>
Results import_lstm(Call &call) {
  return import_layer(call,
                      {Recurrence::Cell::lstm, 4, 2, {"Sigmoid", "Tanh", "Tanh"}, is_quantized});
}

Results import_linear_attention(Call &call) {
  call.ignore("chunk_size");
  const std::string rule = call.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const auto query_heads = call.required<int64_t>("q_num_heads");
  const auto heads = call.required<int64_t>("kv_num_heads");
  // As [steps, batch, heads, depth, 1].
  const auto columns = [&](size_t index, int64_t count) {
    const Array x = move_axis(split_heads(widened(call.input(index)), count), 2, 0);
    return reshape(x, {x.extent(0), x.extent(1), x.extent(2), x.extent(3), 1});
  };
  const Array queries = columns(0, query_heads);
  const Array keys = columns(1, heads);
  const Array values = move_axis(columns(2, heads), -1, -2);
  std::optional<Array> decays;
  std::optional<Array> rates;
  if (rule.starts_with("gated")) {
    decays = unary(Op::exp, columns(4, heads));
  }
  if (rule.ends_with("delta")) {
    rates = columns(5, call.input(5).extent(-1) == 1 ? 1 : heads);
  }
  const Shape shape = {keys.extent(1), heads, keys.extent(3), values.extent(4)};
  const Array first =
      call.has_input(3) ? call.input(3) : call.builder().filled(call.input(0).type(), shape, 0);
  check_shape(first, shape, "past_state");
  const auto step = [&](const Dim &index, const Results &states) -> StepResults {
    Array state = decays ? states[0] * at_step(*decays, index) : states[0];
    const Array key = at_step(keys, index);
    Array value = at_step(values, index);
    if (rates) {
      value = at_step(*rates, index) * (value - reduce(Op::add, state * key, {2}, true));
    }
    state = state + key * value;
    return {{state},
            {reduce(Op::add, repeat_heads(state, query_heads) * at_step(queries, index), {2})}};
  };
  const Results results = loop(call.builder(), {widened(first)}, keys.extent(0), step);
  const Array mixed = merged_heads(move_axis(results[1], 0, 2));
  const double scale = call.real("scale", 0);
  const Array depth = cast(whole(call.builder(), keys.extent(3)), mixed.type());
  return {cast(scale != 0 ? mixed * scale : mixed / unary(Op::sqrt, depth), call.input(0).type()),
          cast(results[0], first.type())};
}

}  // namespace

Importers recurrent_importers() {
  return {
      {"GRU", 7, 6, import_gru},
      {"LinearAttention", 27, 6, import_linear_attention},
      {"LSTM", 7, 8, import_lstm<false>},
      {"RNN", 7, 6, import_rnn},
      {"com.microsoft.DynamicQuantizeLSTM", 0, 12, import_lstm<true>},
  };
}

}  // namespace frit::onnx
