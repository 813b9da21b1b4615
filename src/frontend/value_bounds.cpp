#include "frontend/value_bounds.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

namespace frit {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

// Of the elements that are not NaN.
struct Interval {
  double low = -infinity;
  double high = infinity;
};

Interval interval_of(const Range &range) {
  return {range.min == -Range::unbounded ? -infinity : static_cast<double>(range.min),
          range.max == Range::unbounded ? infinity : static_cast<double>(range.max)};
}

Interval interval_of(ElementType type) {
  if (type == ElementType::boolean) {
    return {0, 1};
  }
  const double count = bytes_of(type) >= 4 ? infinity : std::ldexp(1, 8 * bytes_of(type));
  return is_float(type)            ? Interval()
         : is_signed_integer(type) ? Interval{-count / 2, count / 2 - 1}
                                   : Interval{0, count - 1};
}

Interval hull(const Interval &one, const Interval &other) {
  return {std::min(one.low, other.low), std::max(one.high, other.high)};
}

Interval product(const Interval &one, const Interval &other) {
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [low, high] = std::minmax({times(one.low, other.low), times(one.low, other.high),
                                        times(one.high, other.low), times(one.high, other.high)});
  return {low, high};
}

// With room for a float type's rounding, or for an integer type's wrapping.
Interval as_type(const Interval &exact, ElementType type) {
  if (is_float(type)) {
    const double slack = is_fp8(type) ? 0x1p-2 : is_half(type) ? 0x1p-7 : 0x1p-12;
    return product(exact, {1 - slack, 1 + slack});
  }
  const Interval whole = {std::trunc(exact.low), std::trunc(exact.high)};
  const Interval held = interval_of(type);
  return whole.low >= held.low && whole.high <= held.high ? whole : held;
}

class Bounder {
 public:
  explicit Bounder(const Graph &graph) : graph_(graph) {}

  Interval of(Value value) {
    constexpr int deepest = 64;
    if (!known_.contains(value)) {
      known_[value] = ++depth_ > deepest ? interval_of(graph_[value].type) : of(graph_[value]);
      --depth_;
    }
    return known_.at(value);
  }

 private:
  Interval of(const Node &node) {
    const auto operand = [&](size_t position) { return of(node.operands[position]); };
    if (node.type == ElementType::boolean) {
      return {0, 1};
    }
    switch (node.op) {
      case Op::constant:
        return of(node.tensor("value"));
      case Op::iota:
        return interval_of(node.dim("value").range());
      case Op::reindex:
      case Op::enter:
      case Op::copy:
      case Op::check:
      case Op::gather:
        return operand(0);
      case Op::pad:
      case Op::concat:
      case Op::select: {
        Interval all = {infinity, -infinity};
        for (size_t part = node.op == Op::select ? 1 : 0; part < node.operands.size(); ++part) {
          all = hull(all, operand(part));
        }
        return all;
      }
      case Op::argsort:
        return {0, interval_of(node.shape.back().range()).high};
      case Op::reduce:
      case Op::scan:
        return of_fold(node);
      default:
        return class_of(node.op) == OpClass::map ? of_map(node) : interval_of(node.type);
    }
  }

  static Interval of(const Tensor &tensor) {
    Interval all = {infinity, -infinity};
    for (int64_t index = 0; index < tensor.size(); ++index) {
      all = hull(all, {tensor.real(index), tensor.real(index)});
    }
    return all.low <= all.high ? all : Interval{0, 0};
  }

  Interval of_fold(const Node &node) {
    const Interval element = of(node.operands[0]);
    Interval count = interval_of(graph_[node.operands[0]].shape.back().range());
    count.low = node.op == Op::scan ? 1 : count.low;
    if (node.text("combine") == "add") {
      return as_type(product(element, count), node.type);
    }
    return node.text("combine") == "multiply" ? interval_of(node.type) : element;
  }

  Interval of_map(const Node &node) {
    const auto [low, high] = of(node.operands.front());
    const auto right = [&] { return of(node.operands.back()); };
    const auto rounded = [&](const Interval &exact) { return as_type(exact, node.type); };
    switch (node.op) {
      case Op::cast:
        return rounded({low, high});
      case Op::negate:
        return rounded({-high, -low});
      case Op::abs:
        return {std::max({low, -high, 0.0}), std::max(-low, high)};
      case Op::floor:
        return {std::floor(low), std::floor(high)};
      case Op::ceil:
        return {std::ceil(low), std::ceil(high)};
      case Op::round:
        return {std::floor(low), std::ceil(high)};
      case Op::exp:
        return rounded({0, std::exp(high)});
      case Op::sqrt:
        return rounded({0, std::sqrt(std::max(high, 0.0))});
      case Op::sigmoid:
        return {0, 1};
      case Op::add:
        return rounded({low + right().low, high + right().high});
      case Op::subtract:
        return rounded({low - right().high, high - right().low});
      case Op::multiply:
        return rounded(product({low, high}, right()));
      case Op::divide:
        return right().low >= 0 ? of_quotient({low, high}, right(), node.type)
                                : interval_of(node.type);
      case Op::minimum:
        return {std::min(low, right().low), std::min(high, right().high)};
      case Op::maximum:
        return {std::max(low, right().low), std::max(high, right().high)};
      default:
        return interval_of(node.type);
    }
  }

  static Interval of_quotient(const Interval &dividend, const Interval &divisor, ElementType type) {
    constexpr double slack = 0x1p-40;
    const double least = is_float(type) ? divisor.low : std::max(divisor.low, 1.0);
    return as_type(product(dividend, {(1 - slack) / divisor.high, (1 + slack) / least}), type);
  }

  const Graph &graph_;
  std::map<Value, Interval> known_;
  int depth_ = 0;
};

}  // namespace

Range value_bounds(const Graph &graph, Value value) {
  const auto [low, high] = Bounder(graph).of(value);
  // A NaN, as from one infinity less another, passes neither test.
  return {std::abs(low) < 0x1p53 ? static_cast<int64_t>(low) : -Range::unbounded,
          std::abs(high) < 0x1p53 ? static_cast<int64_t>(high) : Range::unbounded};
}

}  // namespace frit
