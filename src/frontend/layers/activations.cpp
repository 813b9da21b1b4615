#include "frontend/layers.h"

namespace frit {

Array relu(const Array &x) {
  return maximum(x, 0);
}

Array leaky_relu(const Array &x, const Operand &slope) {
  return select(less(x, 0), x * slope, x);
}

Array elu(const Array &x, double alpha, double width) {
  return select(less(x, 0), exp_minus_one(width == 1 ? x : x / width) * alpha, x);
}

Array swish(const Array &x, double slope) {
  return x * unary(Op::sigmoid, slope == 1 ? x : x * slope);
}

Array hard_sigmoid(const Array &x, double slope, double offset) {
  return minimum(maximum(x * slope + offset, 0), 1);
}

Array hard_swish(const Array &x) {
  return x * hard_sigmoid(x);
}

Array softplus(const Array &x) {
  return relu(x) + log_one_plus(unary(Op::exp, -unary(Op::abs, x)));
}

// With u = 1 + exp(x), the gate is (u^2 - 1) / (u^2 + 1). From 20 on it is 1 in every type.
Array mish(const Array &x) {
  const Array power = unary(Op::exp, minimum(x, 20));
  const Array excess = power * (power + 2);
  return x * (excess / (excess + 2));
}

}  // namespace frit
