#include "frontend/extents.h"
#include "frontend/onnx/ops/common.h"

namespace frit::onnx {
namespace {

// An activation of several steps rounds to a half type once, at its end.
template <Array (*activation)(Call &call, const Array &x)>
Results import_wide(Call &call) {
  const Array x = float_input(call, 0);
  return {cast(activation(call, widened(x)), x.type())};
}

Array celu_of(Call &call, const Array &x) {
  const double alpha = call.real("alpha", 1);
  return elu(x, alpha, alpha);
}

Array elu_of(Call &call, const Array &x) {
  return elu(x, call.real("alpha", 1));
}

Array hard_sigmoid_of(Call &call, const Array &x) {
  return hard_sigmoid(x, call.real("alpha", 0.2), call.real("beta", 0.5));
}

Array hard_swish_of(Call & /*call*/, const Array &x) {
  return hard_swish(x);
}

Array leaky_relu_of(Call &call, const Array &x) {
  return leaky_relu(x, call.real("alpha", 0.01));
}

Array mish_of(Call & /*call*/, const Array &x) {
  return mish(x);
}

Array selu_of(Call &call, const Array &x) {
  return elu(x, call.real("alpha", 1.6732632423543772)) * call.real("gamma", 1.0507009873554805);
}

Array softplus_of(Call & /*call*/, const Array &x) {
  return softplus(x);
}

Array softsign_of(Call & /*call*/, const Array &x) {
  return x / (unary(Op::abs, x) + 1);
}

Array swish_of(Call &call, const Array &x) {
  return swish(x, call.real("alpha", 1));
}

Array thresholded_relu_of(Call &call, const Array &x) {
  return select(less(call.real("alpha", 1), x), x, 0);
}

Results import_gelu(Call &call) {
  const bool is_exact = call.choice("approximate", {"none", "tanh"}) == "none";
  return {unary(is_exact ? Op::gelu : Op::gelu_tanh, call.input(0))};
}

Results import_prelu(Call &call) {
  call.inputs_of_one_type();
  const Array x = call.input(0);
  return {leaky_relu(x, broadcast(call.input(1), x.shape()))};
}

Results import_relu(Call &call) {
  return {relu(call.input(0))};
}

// Before opset 13, a row is everything from the axis on.
Axes softmax_axes(Call &call) {
  const Array x = call.input(0);
  return call.opset() < 13 ? axes_from(x, call.integer("axis", 1)) : Axes{call.integer("axis", -1)};
}

template <Array (*layer)(const Array &x, const Axes &axes)>
Results import_softmax(Call &call) {
  return {layer(call.input(0), softmax_axes(call))};
}

Results import_hardmax(Call &call) {
  const Array x = call.input(0);
  const Axes axes = softmax_axes(call);
  const int axis = axes.empty() ? x.rank() : x.axis(axes.front());
  Shape shape = x.shape();
  if (call.opset() < 13) {
    shape = joined({subshape(shape, 0, axis), {element_count(subshape(shape, axis, x.rank()))}});
  }
  const Array best = arg_reduce(Op::maximum, reshape(x, shape), axis, true);
  return {reshape(cast(equal(positions(call.builder(), shape, axis), best), x.type()), x.shape())};
}

}  // namespace

Importers activation_importers() {
  return {
      {"Celu", 12, 1, import_wide<celu_of>},
      {"Elu", 6, 1, import_wide<elu_of>},
      {"Gelu", 20, 1, import_gelu},
      {"Hardmax", 1, 1, import_hardmax},
      {"HardSigmoid", 6, 1, import_wide<hard_sigmoid_of>},
      {"HardSwish", 14, 1, import_wide<hard_swish_of>},
      {"LeakyRelu", 6, 1, import_wide<leaky_relu_of>},
      {"LogSoftmax", 1, 1, import_softmax<log_softmax>},
      {"Mish", 18, 1, import_wide<mish_of>},
      {"PRelu", 7, 2, import_prelu},
      {"Relu", 6, 1, import_relu},
      {"Selu", 6, 1, import_wide<selu_of>},
      {"Softmax", 1, 1, import_softmax<softmax>},
      {"Softplus", 1, 1, import_wide<softplus_of>},
      {"Softsign", 1, 1, import_wide<softsign_of>},
      {"Swish", 24, 1, import_wide<swish_of>},
      {"ThresholdedRelu", 10, 1, import_wide<thresholded_relu_of>},
  };
}

}  // namespace frit::onnx
