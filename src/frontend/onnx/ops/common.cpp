#include "frontend/onnx/ops/common.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace frit::onnx {

Array whole(Builder &builder, const Dim &value) {
  const std::optional<int64_t> constant = value.constant();
  return constant ? builder.constant(Tensor::of_integers(ElementType::i64, {}, {*constant}))
                  : builder.iota({}, value);
}

Array positions(Builder &builder, const Shape &shape, int axis) {
  const Shape line = {shape[axis]};
  return along(builder.iota(line, axes_of(line)[0]), axis, static_cast<int>(shape.size()));
}

Array along(const Array &vector, int axis, int rank) {
  if (vector.rank() != 1 || axis >= rank) {
    fail("cannot lay {} along axis {} of {}: it takes a vector", vector.text(), axis, rank);
  }
  Shape shape(rank, 1);
  shape[axis] = vector.extent(0);
  return reshape(vector, shape);
}

Array stacked(const std::vector<Array> &parts, int64_t axis) {
  std::vector<Array> layers;
  for (const Array &part : parts) {
    Shape shape = part.shape();
    shape.insert(shape.begin(), 1);
    layers.push_back(move_axis(reshape(part, shape), 0, axis));
  }
  return concat(layers, axis);
}

Array reversed(const Array &x, int64_t axis) {
  return slice(x, axis, x.extent(axis) - 1, x.extent(axis), -1);
}

Array pad_axis(const Array &x, int64_t axis, const Dim &before, const Dim &after,
               const Operand &value) {
  Shape befores(x.rank(), 0);
  Shape afters(x.rank(), 0);
  befores[x.axis(axis)] = before;
  afters[x.axis(axis)] = after;
  return pad(x, befores, afters, value);
}

Array clamped(const Array &x, const Operand &low, const Operand &high) {
  return minimum(maximum(x, low), high);
}

Array lp_norm(const Array &x, int64_t order, const std::function<Array(const Array &)> &sum) {
  if (order < 1) {
    fail("its p must be positive, but is {}", order);
  }
  if (order <= 2) {
    return order == 1 ? sum(unary(Op::abs, x)) : unary(Op::sqrt, sum(x * x));
  }
  const auto exponent = static_cast<double>(order);
  return power(sum(power(unary(Op::abs, x), exponent)), 1 / exponent);
}

Array saturated(const Array &x, ElementType type) {
  if (!is_integer(type)) {
    fail("it rounds to integers, and not to {}", name_of(type));
  }
  const double count = std::ldexp(1, 8 * bytes_of(type));
  const double low = is_signed_integer(type) ? -count / 2 : 0;
  const Array wide = bytes_of(type) > 2 ? cast(x, ElementType::f64) : widened(x);
  return cast(clamped(unary(Op::round, wide), low, low + count - 1), type);
}

Array split_heads(const Array &x, int64_t heads) {
  if (x.rank() != 3 || heads < 1 || !always_divides(heads, x.extent(2))) {
    fail("cannot split {} into {} heads: it must be [batch, positions, heads * depth]", x.text(),
         heads);
  }
  return transpose(reshape(x, {x.extent(0), x.extent(1), heads, x.extent(2) / heads}),
                   {0, 2, 1, 3});
}

Array merged_heads(const Array &x) {
  return reshape(transpose(x, {0, 2, 1, 3}), {x.extent(0), x.extent(2), x.extent(1) * x.extent(3)});
}

Window window_of(Call &call) {
  Window window{.extents = call.integers("kernel_shape"),
                .strides = call.integers("strides"),
                .dilations = call.integers("dilations")};
  const std::vector<int64_t> pads = call.integers("pads");
  const std::string mode = call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  if (mode == "NOTSET") {
    const auto middle = pads.begin() + std::ssize(pads) / 2;
    window.before.assign(pads.begin(), middle);
    window.after.assign(middle, pads.end());
  } else if (mode != "VALID") {
    window.padding = mode == "SAME_UPPER" ? Padding::same_upper : Padding::same_lower;
  }
  return window;
}

Array float_input(const Call &call, size_t index) {
  const Array x = call.input(index);
  if (!is_float(x.type())) {
    fail("it takes floats, but is given {}", x.text());
  }
  return x;
}

Array input_of_rank(const Call &call, size_t index, int rank) {
  const Array x = call.input(index);
  if (x.rank() != rank) {
    fail("input {} must have rank {}, but is {}", index, rank, x.text());
  }
  return x;
}

Array rows_at(const Call &call, size_t table, size_t ids) {
  const Array rows = call.input(table);
  return take(rows, call.indices(ids, rows.extent(0)), 0);
}

Array rotated(const Array &x, const Array &cosines, const Array &sines, bool is_interleaved) {
  const Dim half = cosines.extent(-1);
  const auto table = [&](const Array &rows) {
    return widened(reshape(rows, {rows.extent(0), 1, x.extent(2), half}));
  };
  const int64_t step = is_interleaved ? 2 : 1;
  const Array first = widened(slice(x, 3, 0, half, step));
  const Array second = widened(slice(x, 3, is_interleaved ? 1 : half, half, step));
  const Array pairs = stacked({table(cosines) * first - table(sines) * second,
                               table(sines) * first + table(cosines) * second},
                              is_interleaved ? 4 : 3);
  const Array turned = reshape(pairs, {x.extent(0), x.extent(1), x.extent(2), half * 2});
  return concat({cast(turned, x.type()), slice(x, 3, half * 2, x.extent(3) - half * 2)}, 3);
}

Results attention_steps(const Array &queries, const Array &keys, const AttentionOptions &options,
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
  const Array sees_nothing =
      equal(reduce(Op::maximum, bias, {-1}, true), -std::numeric_limits<double>::infinity());
  return {scores, capped, biased, select(sees_nothing, 0, softmax(biased))};
}

Window pool_window_of(Call &call) {
  Window window = window_of(call);
  window.extents = call.required<std::vector<int64_t>>("kernel_shape");
  window.round_up = call.flag("ceil_mode");
  return window;
}

}  // namespace frit::onnx
