// The public builder's layers, each spelled with the front end's own operations.

#include <cmath>

#include "frontend/layers.h"
#include "frontend/layers/windows.h"
#include "plugins/calls.h"
#include "plugins/registry.h"

namespace frit::api {
namespace {

using Inner = frit::Array;

Inner weight_of(const Inner &x, const std::string &suffix, const frit::Shape &shape) {
  frit::Builder &builder = x.builder();
  return builder.weight(builder.layer_name() + "." + suffix, x.type(), shape);
}

void require_floats(const Inner &x) {
  if (!is_float(x.type())) {
    fail("it takes floats; cast its input");
  }
}

Window window_of(const Inner &x, const WindowOptions &options) {
  if (x.rank() < 3 || std::ssize(options.size) != x.rank() - 2) {
    fail("a window of {} axes needs [batch, channels] and that many position axes",
         options.size.size());
  }
  const frit::Shape padding(options.padding.begin(), options.padding.end());
  return {options.size, options.stride, options.dilation, padding, padding};
}

Inner activated(const Inner &x, const std::string &function) {
  if (function == "relu" || function == "silu") {
    return function == "relu" ? relu(x) : swish(x);
  }
  const std::optional<Op> op = op_named(function);
  if (!op || !is_arithmetic(*op) || info_of(*op).max_operands != 1) {
    fail(
        "there is no activation '{}'; there are relu, silu, gelu, gelu_tanh, sigmoid, tanh and "
        "the other functions of one number",
        function);
  }
  return unary(*op, x);
}

Inner rotated(const Inner &x, const Inner &positions, double base) {
  const int64_t depth = x.extent(-1).constant().value_or(1);
  if (depth % 2 != 0 || positions.shape() != frit::Shape{x.extent(-2)}) {
    fail("RoPE needs [..., positions, depth] of a fixed and even depth, and [positions]");
  }
  const int64_t half = depth / 2;
  std::vector<double> speeds(half);
  for (int64_t index = 0; index < half; ++index) {
    speeds[index] = std::pow(base, -static_cast<double>(index) / static_cast<double>(half));
  }
  const Inner angles = reshape(cast(positions, ElementType::f32), {x.extent(-2), 1}) *
                       x.builder().constant(Tensor::of_reals(ElementType::f32, {half}, speeds));
  const Inner cosines = cast(unary(Op::cos, angles), x.type());
  const Inner sines = cast(unary(Op::sin, angles), x.type());
  const Inner first = slice(x, -1, 0, half);
  const Inner second = slice(x, -1, half, half);
  return concat({first * cosines - second * sines, second * cosines + first * sines}, -1);
}

// A layer of one array of floats.
template <typename Body>
Array float_layer(const Caller &caller, const std::string &name, const Array &x, const Body &body) {
  const Inner &inner = Bridge::unwrap(x);
  return call_layer(inner.builder(), caller, name, {x}, [&] {
    require_floats(inner);
    return body(inner);
  });
}

}  // namespace

Array Builder::linear(Name name, const Array &x, int64_t features, LinearOptions options,
                      Caller caller) {
  return float_layer(caller, name, x, [&](const Inner &x) {
    return x.builder().linear(name, x, features, options.bias, options.transposed);
  });
}

Array Builder::matmul(Name name, const Array &left, const Array &right, Caller caller) {
  return call_layer(state_.builder, caller, name, {left, right},
                    [&] { return frit::matmul(Bridge::unwrap(left), Bridge::unwrap(right)); });
}

Array Builder::embedding(Name name, const Array &ids, int64_t rows, int64_t features, Type type,
                         Caller caller) {
  return call_layer(state_.builder, caller, name, {ids}, [&] {
    return state_.builder.embedding(name, Bridge::unwrap(ids), rows, features,
                                    Bridge::unwrap(type));
  });
}

Array Builder::activation(Name name, const Array &x, const std::string &function, Caller caller) {
  return call_layer(state_.builder, caller, name, {x},
                    [&] { return activated(Bridge::unwrap(x), function); });
}

Array Builder::concat(Name name, const std::vector<Array> &parts, int axis, Caller caller) {
  return call_layer(state_.builder, caller, name, parts, [&] {
    if (parts.empty()) {
      fail("it has nothing to join");
    }
    return frit::concat(Bridge::unwrap(parts), axis);
  });
}

Array Builder::sum(Name name, const Array &x, int axis, Caller caller) {
  return call_layer(state_.builder, caller, name, {x},
                    [&] { return reduce(Op::add, Bridge::unwrap(x), {axis}); });
}

Array Builder::mean(Name name, const Array &x, int axis, Caller caller) {
  return float_layer(caller, name, x, [&](const Inner &x) { return frit::mean(x, {axis}); });
}

Array Builder::softmax(Name name, const Array &x, Caller caller) {
  return float_layer(caller, name, x, [](const Inner &x) { return frit::softmax(x); });
}

Array Builder::layer_norm(Name name, const Array &x, double epsilon, Caller caller) {
  return float_layer(caller, name, x, [&](const Inner &x) {
    const Inner normal = frit::layer_norm(x, {-1}, epsilon);
    const Inner scaled = normal * weight_of(x, "weight", {x.extent(-1)});
    return scaled + weight_of(x, "bias", {x.extent(-1)});
  });
}

Array Builder::rms_norm(Name name, const Array &x, double epsilon, Caller caller) {
  return float_layer(caller, name, x, [&](const Inner &x) {
    const Inner normal = frit::rms_norm(x, {-1}, epsilon);
    return normal * weight_of(x, "weight", {x.extent(-1)});
  });
}

Array Builder::convolution(Name name, const Array &x, int64_t filters, const WindowOptions &window,
                           ConvolutionOptions options, Caller caller) {
  return float_layer(caller, name, x, [&](const Inner &x) {
    const Window slid = window_of(x, window);
    if (options.groups < 1 || !always_divides(options.groups, x.extent(1))) {
      fail("its {} groups do not divide its {} channels", options.groups, x.extent(1).text());
    }
    frit::Shape shape = {filters, x.extent(1) / options.groups};
    shape.insert(shape.end(), window.size.begin(), window.size.end());
    const Inner taps = weight_of(x, "weight", shape);
    const auto bias = options.bias ? std::optional(weight_of(x, "bias", {filters})) : std::nullopt;
    return frit::convolution(x, taps, bias, slid, options.groups);
  });
}

Array Builder::transposed_convolution(Name name, const Array &x, int64_t filters,
                                      const WindowOptions &window, ConvolutionOptions options,
                                      const std::vector<int64_t> &output_padding, Caller caller) {
  return float_layer(caller, name, x, [&](const Inner &x) {
    const Window spread = window_of(x, window);
    if (options.groups < 1 || filters % options.groups != 0) {
      fail("its {} groups do not divide its {} filters", options.groups, filters);
    }
    const frit::Shape strides = one_an_axis(x, "strides", window.stride, 1);
    const frit::Shape dilations = one_an_axis(x, "dilations", window.dilation, 1);
    const frit::Shape pads = one_an_axis(x, "pads", window.padding, 0);
    frit::Shape extents = one_an_axis(x, "output pads", output_padding, 0);
    frit::Shape shape = {x.extent(1), filters / options.groups};
    for (int k = 0; k < x.rank() - 2; ++k) {
      shape.push_back(window.size[k]);
      extents[k] = extents[k] + (x.extent(2 + k) - 1) * strides[k] +
                   (shape.back() - 1) * dilations[k] + 1 - 2 * pads[k];
    }
    const Inner taps = weight_of(x, "weight", shape);
    const auto bias = options.bias ? std::optional(weight_of(x, "bias", {filters})) : std::nullopt;
    return frit::transposed_convolution(x, taps, bias, spread, extents, options.groups);
  });
}

Array Builder::max_pool(Name name, const Array &x, const WindowOptions &window, Caller caller) {
  return float_layer(caller, name, x,
                     [&](const Inner &x) { return frit::max_pool(x, window_of(x, window)); });
}

Array Builder::average_pool(Name name, const Array &x, const WindowOptions &window, Caller caller) {
  return float_layer(caller, name, x, [&](const Inner &x) {
    return frit::average_pool(x, window_of(x, window), /*count_padding=*/true);
  });
}

Array Builder::batch_norm(Name name, const Array &x, double epsilon, Caller caller) {
  return float_layer(caller, name, x, [&](const Inner &x) {
    const auto channels = [&](const char *suffix) { return weight_of(x, suffix, {x.extent(1)}); };
    return frit::batch_norm(
        x,
        {channels("weight"), channels("bias"), channels("running_mean"), channels("running_var")},
        epsilon);
  });
}

Array Builder::group_norm(Name name, const Array &x, int64_t groups, double epsilon,
                          Caller caller) {
  return float_layer(caller, name, x, [&](const Inner &x) {
    const Inner scale = weight_of(x, "weight", {x.extent(1)});
    return frit::group_norm(x, groups, scale, weight_of(x, "bias", {x.extent(1)}), epsilon);
  });
}

Array Builder::rope(Name name, const Array &x, const Array &positions, double base, Caller caller) {
  return call_layer(state_.builder, caller, name, {x, positions}, [&] {
    require_floats(Bridge::unwrap(x));
    return rotated(Bridge::unwrap(x), Bridge::unwrap(positions), base);
  });
}

Array Builder::attention(Name name, const Array &queries, const Array &keys, const Array &values,
                         const AttentionOptions &options, Caller caller) {
  return call_layer(state_.builder, caller, name, {queries, keys, values}, [&] {
    const auto mask = options.mask ? std::optional(Bridge::unwrap(*options.mask)) : std::nullopt;
    return frit::attention(Bridge::unwrap(queries), Bridge::unwrap(keys), Bridge::unwrap(values),
                           {.scale = options.scale, .mask = mask, .causal = options.causal});
  });
}

Array Builder::layer(Name name, Name type, const std::vector<Array> &inputs,
                     const Parameters &parameters, Caller caller) {
  const std::vector<Array> outputs = layer_outputs(name, type, inputs, parameters, caller);
  if (outputs.size() != 1) {
    fail_at(caller, name, inputs,
            Error(fmt::format("{} has {} outputs; use layer_outputs", type, outputs.size())));
  }
  return outputs[0];
}

std::vector<Array> Builder::layer_outputs(Name name, Name type, const std::vector<Array> &inputs,
                                          const Parameters &parameters, Caller caller) {
  return call_layer(state_.builder, caller, name, inputs, [&] {
    registered("layer", type);  // for its error
    CustomParameters texts;
    for (const auto &[key, value] : parameters) {
      texts[key] = std::visit([](const auto &given) { return fmt::format("{}", given); }, value);
    }
    return state_.layers.at(type)(Bridge::unwrap(inputs), texts);
  });
}

}  // namespace frit::api
