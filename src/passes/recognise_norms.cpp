#include "passes/recognise_norms.h"

#include <cmath>

#include "passes/access.h"

namespace frit {
namespace {

struct Norm {
  Op op = Op::rms_norm;
  Fold rows;
  double epsilon = 0;
};

bool is_power(const Access &access, double exponent) {
  return access.is(Op::power) && access.operand(1).uniform() == exponent;
}

// Matches a / sqrt(b), and gives a and b.
std::optional<Quotient> over_root(const Access &access) {
  const auto quotient = quotient_of(access);
  if (quotient && (quotient->divisor.is(Op::sqrt) || is_power(quotient->divisor, 0.5))) {
    return Quotient{quotient->dividend, quotient->divisor.operand(0)};
  }
  if (access.is(Op::multiply)) {
    for (const auto &[value, factor] : access.either_order()) {
      if (is_power(factor, -0.5)) {
        return Quotient{value, factor.operand(0)};
      }
    }
  }
  return std::nullopt;
}

bool is_count(const Access &access, const Dim &count) {
  if (access.is(Op::cast)) {
    const Access integer = access.operand(0);
    return integer.is(Op::iota) && integer.node().dim("value") == count;
  }
  const auto fixed = count.constant();
  return fixed && access.uniform() == static_cast<double>(*fixed);
}

bool is_reciprocal(const Access &access, const Dim &count) {
  const auto fixed = count.constant();
  const auto value = access.uniform();
  return fixed && value && is_about(*value * static_cast<double>(*fixed), 1, access.node().type);
}

std::optional<Fold> mean_of(const Access &access, const Shape &shape) {
  if (const auto quotient = quotient_of(access)) {
    auto sum = fold_of(quotient->dividend, "add", shape);
    return sum && is_count(quotient->divisor, sum->length) ? sum : std::nullopt;
  }
  if (access.is(Op::multiply)) {
    for (const auto &[value, factor] : access.either_order()) {
      auto sum = fold_of(value, "add", shape);
      if (sum && is_reciprocal(factor, sum->length)) {
        return sum;
      }
    }
  }
  return std::nullopt;
}

bool is_square_of(const Access &access, const Access &root) {
  const bool is_square =
      is_power(access, 2) || (access.is(Op::multiply) && access.operand(1) == root);
  return is_square && access.operand(0) == root;
}

// A variance and the constant that is added to it, which is 0 if there is none.
std::pair<Access, double> split_epsilon(const Access &access) {
  if (access.is(Op::add)) {
    for (const auto &[variance, addend] : access.either_order()) {
      const auto epsilon = addend.uniform();
      if (epsilon && *epsilon >= 0 && std::isfinite(*epsilon)) {
        return {variance, *epsilon};
      }
    }
  }
  return {access, 0};
}

std::optional<Norm> match(const Access &root) {
  const Shape &shape = root.node().shape;
  const auto quotient = over_root(root);
  if (!quotient) {
    return std::nullopt;
  }
  const Access &x = quotient->dividend;
  const auto [variance, epsilon] = split_epsilon(quotient->divisor);
  const auto squares = mean_of(variance, shape);
  if (!squares || !is_square_of(squares->operand, x)) {
    return std::nullopt;
  }
  const auto mean = x.is(Op::subtract) ? mean_of(x.operand(1), shape) : std::nullopt;
  if (mean && mean->operand == x.operand(0) && mean->axes == squares->axes) {
    return Norm{Op::layer_norm, *mean, epsilon};
  }
  return Norm{Op::rms_norm, {x, squares->axes, squares->length}, epsilon};
}

}  // namespace

Graph recognise_norms(const Graph &graph) {
  return replace_matches(graph, [&](Rebuilder &rebuilder, Value value) -> std::optional<Value> {
    const Node &node = graph[value];
    if (class_of(node.op) != OpClass::map || !is_float(node.type)) {
      return std::nullopt;
    }
    const auto norm = match({graph, value});
    if (!norm) {
      return std::nullopt;
    }
    return build_row_op(rebuilder, node, norm->rows, norm->op, {{"epsilon", norm->epsilon}});
  });
}

}  // namespace frit
