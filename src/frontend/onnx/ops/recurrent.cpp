// Recurrent layers, unrolled over the longest sequence that their dimensions allow.

#include <algorithm>
#include <cmath>
#include <functional>

#include "frontend/onnx/ops/common.h"

namespace frit::onnx {
namespace {

using Activation = std::function<Array(const Array &)>;

// The positions of the inputs of RNN, GRU and LSTM.
constexpr size_t bias_input = 3;
constexpr size_t lengths_input = 4;
constexpr size_t first_state_input = 5;
constexpr size_t peephole_input = 7;

// Each activation that has an alpha or a beta takes the next from one list.
class Parameters {
 public:
  Parameters(Call &call, const std::string &name)
      : values_(call.find<std::vector<double>>(name).value_or(std::vector<double>())) {}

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

// Those of each direction, one after the other.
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
  return activations;
}

// One direction of a layer. Its gates lie side by side on the last axis.
struct Cell {
  Call &call;
  int64_t direction;
  Dim width;
  Array recurrence;  // [width, gates * width]
  std::optional<Array> recurrence_bias;
  const Activation *activations;

  Array gates(const Array &x, int64_t first, int64_t count = 1) const {
    return slice(x, -1, width * first, width * count);
  }

  // What the hidden state adds to some gates.
  Array recur(const Array &hidden, int64_t first, int64_t count) const {
    const Array product = matmul(hidden, gates(recurrence, first, count));
    return recurrence_bias ? product + gates(*recurrence_bias, first, count) : product;
  }
};

// From what a step's input adds to the gates, and the states before it. The hidden one is first.
using Step = Results (*)(const Cell &cell, const Array &input, const Results &states);

Results plain_step(const Cell &cell, const Array &input, const Results &states) {
  return {cell.activations[0](input + cell.recur(states[0], 0, 1))};
}

Results gru_step(const Cell &cell, const Array &input, const Results &states) {
  const Array &hidden = states[0];
  const bool resets_after = cell.call.flag("linear_before_reset");
  const Array recurred = cell.recur(hidden, 0, resets_after ? 3 : 2);
  const Array update = cell.activations[0](cell.gates(input, 0) + cell.gates(recurred, 0));
  const Array reset = cell.activations[0](cell.gates(input, 1) + cell.gates(recurred, 1));
  const Array kept =
      resets_after ? reset * cell.gates(recurred, 2) : cell.recur(reset * hidden, 2, 1);
  return {(1 - update) * cell.activations[1](cell.gates(input, 2) + kept) + update * hidden};
}

Results lstm_step(const Cell &cell, const Array &input, const Results &states) {
  const Array sums = cell.recur(states[0], 0, 4) + input;
  const auto gate = [&](int64_t index, const Array &memory) {
    Array sum = cell.gates(sums, index);
    if (cell.call.has_input(peephole_input)) {
      const Array peepholes = take(cell.call.input(peephole_input), Dim(cell.direction), 0);
      sum = sum + cell.gates(peepholes, index) * memory;
    }
    return cell.activations[0](sum);
  };
  const Array admitted = gate(0, states[1]);
  const Array kept = cell.call.flag("input_forget") ? 1 - admitted : gate(2, states[1]);
  const Array memory = kept * states[1] + admitted * cell.activations[1](cell.gates(sums, 3));
  return {gate(1, memory) * cell.activations[2](memory), memory};
}

// Step `index` of a sequence along axis 0, or its last one where it is shorter.
Array at_step(const Array &sequence, int64_t index) {
  Shape shape = sequence.shape();
  shape.erase(shape.begin());
  Indices indices = axes_of(shape);
  indices.insert(indices.begin(), max(min(index, sequence.extent(0) - 1), 0));
  return reindex(sequence, shape, indices);
}

// Gives the outputs of all steps along axis 0, and then the last states. A step past `lengths`
// changes no state, and outputs zeros. `step` gives its output and then the next states.
Results unroll(const Dim &length, std::optional<Array> lengths, bool is_reversed, Results states,
               const std::function<Results(int64_t index, const Results &states)> &step) {
  const int64_t count = unrolled_steps(length);
  if (count == 0) {
    fail("its sequences are empty");
  }
  Builder &builder = states.front().builder();
  if (!length.constant()) {
    lengths = lengths ? minimum(*lengths, whole(builder, length)) : whole(builder, length);
  }
  Results outputs;
  for (int64_t turn = 0; turn < count; ++turn) {
    const int64_t index = is_reversed ? count - 1 - turn : turn;
    Results next = step(index, states);
    if (lengths) {
      const Array is_live = less(whole(builder, index), *lengths);
      for (size_t part = 0; part < next.size(); ++part) {
        next[part] = select(is_live, next[part], part == 0 ? Operand(0) : states[part - 1]);
      }
    }
    outputs.push_back(next.front());
    states.assign(next.begin() + 1, next.end());
  }
  if (is_reversed) {
    std::ranges::reverse(outputs);
  }
  states.insert(states.begin(), slice(stacked(outputs, 0), 0, 0, length));
  return states;
}

struct Layer {
  int64_t gates;
  size_t states;
  std::vector<std::string> activations;
  Step step;
};

void check_shape(const Array &x, const Shape &shape, const char *role) {
  if (x.shape() != shape) {
    fail("its {} must be {}, but is {}", role, text_of(shape), x.text());
  }
}

Results import_layer(Call &call, const Layer &layer) {
  const bool is_batch_first = call.flag("layout");
  const auto in_layout = [&](const Array &x) { return is_batch_first ? move_axis(x, 0, 1) : x; };
  const Array x = in_layout(input_of_rank(call, 0, 3));
  const std::string way = call.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = way == "bidirectional" ? 2 : 1;
  const std::optional<int64_t> hidden_size = call.find<int64_t>("hidden_size");
  const Dim width = hidden_size ? *hidden_size : call.input(2).extent(-1);
  const Dim gates = width * layer.gates;
  check_shape(call.input(1), {directions, gates, x.extent(2)}, "W");
  check_shape(call.input(2), {directions, gates, width}, "R");
  const std::vector<Activation> activations = activations_of(call, layer.activations, directions);
  std::optional<Array> lengths;
  if (call.has_input(lengths_input)) {
    lengths = reshape(call.indices(lengths_input, x.extent(0) + 1), {x.extent(1), 1});
  }

  std::vector<Results> by_direction(1 + layer.states);
  for (int64_t direction = 0; direction < directions; ++direction) {
    const auto own = [&](const Array &array) { return take(array, Dim(direction), 0); };
    Cell cell = {call,  direction,
                 width, transpose(own(call.input(2)), {1, 0}),
                 {},    &activations[direction * layer.activations.size()]};
    Array inputs = matmul(x, transpose(own(call.input(1)), {1, 0}));
    if (call.has_input(bias_input)) {
      check_shape(call.input(bias_input), {directions, gates * 2}, "B");
      inputs = inputs + slice(own(call.input(bias_input)), 0, 0, gates);
      cell.recurrence_bias = slice(own(call.input(bias_input)), 0, gates, gates);
    }
    Results states;
    for (size_t index = first_state_input; states.size() < layer.states; ++index) {
      states.push_back(call.has_input(index)
                           ? own(in_layout(call.input(index)))
                           : call.builder().filled(x.type(), {x.extent(1), width}, 0));
      check_shape(states.back(), {x.extent(1), width}, "initial state in one direction");
    }
    const Results results = unroll(x.extent(0), lengths, way == "reverse" || direction == 1, states,
                                   [&](int64_t index, const Results &before) {
                                     Results next =
                                         layer.step(cell, at_step(inputs, index), before);
                                     next.insert(next.begin(), next.front());
                                     return next;
                                   });
    for (size_t index = 0; index < results.size(); ++index) {
      by_direction[index].push_back(results[index]);
    }
  }
  const Array outputs = stacked(by_direction[0], 1);
  Results results = {is_batch_first ? move_axis(outputs, 2, 0) : outputs};
  for (size_t index = 1; index < by_direction.size(); ++index) {
    results.push_back(in_layout(stacked(by_direction[index], 0)));
  }
  return results;
}

Results import_rnn(Call &call) {
  return import_layer(call, {1, 1, {"Tanh"}, plain_step});
}

Results import_gru(Call &call) {
  return import_layer(call, {3, 1, {"Sigmoid", "Tanh"}, gru_step});
}

Results import_lstm(Call &call) {
  return import_layer(call, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_step});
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
  const auto step = [&](int64_t index, const Results &states) -> Results {
    Array state = decays ? states[0] * at_step(*decays, index) : states[0];
    const Array key = at_step(keys, index);
    Array value = at_step(values, index);
    if (rates) {
      value = at_step(*rates, index) * (value - reduce(Op::add, state * key, {2}, true));
    }
    state = state + key * value;
    return {reduce(Op::add, repeat_heads(state, query_heads) * at_step(queries, index), {2}),
            state};
  };
  const Results results = unroll(keys.extent(0), {}, false, {widened(first)}, step);
  const Array mixed = merged_heads(move_axis(results[0], 0, 2));
  const double scale = call.real("scale", 0);
  const Array depth = cast(whole(call.builder(), keys.extent(3)), mixed.type());
  return {cast(scale != 0 ? mixed * scale : mixed / unary(Op::sqrt, depth), call.input(0).type()),
          cast(results[1], first.type())};
}

}  // namespace

Importers recurrent_importers() {
  return {
      {"GRU", 7, 6, import_gru},
      {"LinearAttention", 27, 6, import_linear_attention},
      {"LSTM", 7, 8, import_lstm},
      {"RNN", 7, 6, import_rnn},
  };
}

}  // namespace frit::onnx
