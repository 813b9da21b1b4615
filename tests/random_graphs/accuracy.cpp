#include "random_graphs/accuracy.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace frit::random_graphs {
namespace {

constexpr double largest_operand = 64;
constexpr double largest_result = 4096;

// Room for the roundings of a whole graph. Half types round only when they are stored.
double roundoff_of(ElementType type) {
  switch (type) {
    case ElementType::bf16:
      return 0x1p-5;
    case ElementType::f16:
      return 0x1p-8;
    case ElementType::f32:
      return 0x1p-17;
    default:
      return 0x1p-44;
  }
}

struct Observed {
  double largest = 0;
  bool has_infinity = false;
  bool fits_type = true;

  void see(const Tensor &values, ElementType type) {
    for (int64_t index = 0; is_float(type) && index < values.size(); ++index) {
      const double value = values.real(index);
      has_infinity = has_infinity || std::isinf(value);
      if (std::isfinite(value)) {
        largest = std::max(largest, std::abs(value));
        fits_type = fits_type && Tensor::scalar(type, value).real(0) == value;
      }
    }
  }
};

// Whether a small change of an operand can make a great one in the result.
bool is_discontinuous(const Node &node) {
  return !is_float(node.type) || node.op == Op::floor || node.op == Op::ceil ||
         node.op == Op::round || node.op == Op::remainder;
}

// Given exact operands.
bool is_exact(const Node &node, const Observed &observed) {
  if (is_discontinuous(node) || class_of(node.op) < OpClass::map) {
    return true;
  }
  if (node.attributes.contains("combine")) {
    return node.text("combine") != "add" && node.text("combine") != "multiply";
  }
  constexpr std::array correctly_rounded = {Op::copy,    Op::cast,   Op::select,   Op::negate,
                                            Op::abs,     Op::add,    Op::subtract, Op::multiply,
                                            Op::minimum, Op::maximum};
  return observed.fits_type && std::ranges::count(correctly_rounded, node.op) > 0;
}

std::optional<std::vector<Observed>> observe(Graph graph, const std::vector<Arguments> &calls) {
  for (Value value = 0; value < graph.size(); ++value) {
    graph.outputs.push_back({std::to_string(value), value});
  }
  std::vector<Observed> observed(graph.size());
  try {
    for (const Arguments &call : calls) {
      const Results results = interpret(graph, call);
      for (Value value = 0; value < graph.size(); ++value) {
        observed[value].see(results.outputs[value], graph[value].type);
      }
    }
  } catch (const CallFault &) {
    return std::nullopt;
  }
  return observed;
}

}  // namespace

std::optional<std::vector<Accuracy>> assess(const Graph &graph,
                                            const std::vector<Arguments> &calls) {
  const auto observed = observe(graph, calls);
  if (!observed) {
    return std::nullopt;
  }
  std::vector<Accuracy> accuracies;
  for (const Observed &own : *observed) {
    const Node &node = graph[static_cast<Value>(accuracies.size())];
    Accuracy accuracy{.scale = std::max(own.largest, 1.0),
                      .is_tame = own.largest <= largest_operand && !own.has_infinity};
    for (const Value operand : node.operands) {
      accuracy.roundoff = std::max(accuracy.roundoff, accuracies[operand].roundoff);
      // An exact float that became an integer passes on no error, however large it was.
      if (is_float(node.type)) {
        accuracy.scale = std::max(accuracy.scale, accuracies[operand].scale);
      }
    }
    if (accuracy.roundoff > 0 && is_discontinuous(node)) {
      return std::nullopt;
    }
    if (accuracy.roundoff > 0 || !is_exact(node, own)) {
      accuracy.roundoff = std::max(accuracy.roundoff, roundoff_of(node.type));
    }
    const bool overflowed = node.op == Op::cast && own.has_infinity;
    if (overflowed || (accuracy.roundoff > 0 && accuracy.scale > largest_result)) {
      return std::nullopt;
    }
    accuracies.push_back(accuracy);
  }
  return accuracies;
}

}  // namespace frit::random_graphs
