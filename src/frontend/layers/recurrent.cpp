// Both directions of a layer take their steps in one loop, as a batch of two.

#include "frontend/control_flow.h"
#include "frontend/extents.h"
#include "frontend/layers.h"

namespace frit {
namespace {

using Cell = Recurrence::Cell;

class Steps {
 public:
  explicit Steps(const Recurrence &layer) : layer_(layer), width_(layer.states.back().extent(2)) {}

  // From what a step's input adds to the gates, and the states before it. The hidden one is first.
  Arrays next(const Array &input, const Arrays &states) const {
    switch (layer_.cell) {
      case Cell::plain:
        return {activate(0, recurred(states[0], 0, 1) + input)};
      case Cell::lstm:
        return lstm(input, states[0], states[1]);
      default:
        return {gru(input, states[0])};
    }
  }

 private:
  Array activate(size_t role, const Array &x) const { return layer_.activations.at(role)(x); }

  Array gate(const Array &x, size_t role) const {
    return slice(x, -1, width_ * layer_.gate_order.at(role), width_);
  }

  static Array as_row(const Array &x) { return reshape(x, {x.extent(0), 1, x.extent(1)}); }

  // What the hidden state adds to some gates.
  Array recurred(const Array &hidden, int64_t first, int64_t count) const {
    const auto own = [&](const Array &x) { return slice(x, 1, width_ * first, width_ * count); };
    const Array product = matmul(hidden, transpose(own(layer_.weights), {0, 2, 1}));
    return layer_.bias ? product + as_row(own(*layer_.bias)) : product;
  }

  Array gru(const Array &input, const Array &hidden) const {
    const bool resets_after = layer_.cell == Cell::gru_that_resets_after;
    const Array sums = recurred(hidden, 0, resets_after ? 3 : 2);
    const Array update = activate(0, gate(input, 0) + gate(sums, 0));
    const Array reset = activate(0, gate(input, 1) + gate(sums, 1));
    const Array kept = resets_after ? reset * gate(sums, 2) : recurred(reset * hidden, 2, 1);
    return (1 - update) * activate(1, gate(input, 2) + kept) + update * hidden;
  }

  Arrays lstm(const Array &input, const Array &hidden, const Array &before) const {
    const Array sums = recurred(hidden, 0, 4) + input;
    const auto opening = [&](size_t role, const Array &memory) {
      const Array sum = gate(sums, role);
      return activate(
          0, layer_.peepholes ? sum + gate(as_row(*layer_.peepholes), role) * memory : sum);
    };
    const Array admitted = opening(0, before);
    const Array kept = layer_.couples_gates ? 1 - admitted : opening(2, before);
    const Array memory = kept * before + admitted * activate(1, gate(sums, 3));
    const Array output = opening(1, memory) * activate(2, memory);
    return {layer_.projection ? matmul(output, transpose(*layer_.projection, {0, 2, 1})) : output,
            memory};
  }

  const Recurrence &layer_;
  Dim width_;
};

}  // namespace

Arrays recur(const Array &x, const Recurrence &layer) {
  Builder &builder = x.builder();
  const Dim length = x.extent(0);
  const Dim batch = x.extent(1);
  const Dim directions = layer.weights.extent(0);
  const Dim gates = layer.weights.extent(1);
  // The place in the sequence of a direction's step, and the step of a place.
  const auto time_of = [&](const Dim &step, const Dim &direction) {
    const Dim is_back = layer.is_reversed ? Dim(1) : direction;
    return step + is_back * (length - 1 - 2 * step);
  };

  // Each direction has them in the order of its steps, which a processor's prefetcher can follow.
  const Shape ordered = {directions, length, batch, x.extent(2)};
  const Indices places = axes_of(ordered);
  const Array rows_in = reindex(x, ordered, {time_of(places[1], places[0]), places[2], places[3]});
  Array inputs = matmul(reshape(rows_in, {directions, length * batch, x.extent(2)}),
                        transpose(layer.input_weights, {0, 2, 1}));
  if (layer.input_bias) {
    inputs = inputs + reshape(*layer.input_bias, {directions, 1, gates});
  }

  const Steps steps(layer);
  const auto take_step = [&](const Dim &unclamped, const Arrays &states) -> StepResults {
    const Shape shape = {directions, batch, gates};
    const Indices axes = axes_of(shape);
    const Dim step = max(min(unclamped, length - 1), 0);
    const Array input = reindex(inputs, shape, {axes[0], step * batch + axes[1], axes[2]});
    Arrays next = steps.next(input, states);
    if (!layer.lengths) {
      return {next, {next[0]}};
    }
    const Array is_live = less(builder.iota({directions, 1, 1}, time_of(step, axes[0])),
                               reshape(*layer.lengths, {batch, 1}));
    const Array output = select(is_live, next[0], 0);
    for (size_t index = 0; index < next.size(); ++index) {
      next[index] = select(is_live, next[index], states[index]);
    }
    return {next, {output}};
  };
  Arrays results = loop(builder, layer.states, length, take_step);

  const Array rows = results.back();
  Indices indices = axes_of(rows.shape());
  indices[0] = time_of(indices[0], indices[1]);
  results.pop_back();
  results.insert(results.begin(), reindex(rows, rows.shape(), indices));
  return results;
}

}  // namespace frit
