#include "passes/decompose.h"

#include <limits>
#include <numbers>
#include <numeric>
#include <utility>

#include "ir/compose.h"
#include "ir/score_function.h"

namespace frit {
namespace {

constexpr int64_t widest_head = 256;
constexpr double infinity = std::numeric_limits<double>::infinity();

class Speller {
 public:
  Speller(Graph &graph, const Node &node)
      : graph_(graph), node_(node), type_(is_half(node.type) ? ElementType::f32 : node.type) {}

  Value softmax() {
    const Value x = operand(0);
    const Value shifted = map(Op::subtract, {x, over_row("maximum", x)});
    const Value powers = map(Op::exp, {shifted});
    const Value total = over_row("add", powers);
    return node_.attributes.contains("log") ? map(Op::subtract, {shifted, map(Op::log, {total})})
                                            : over(powers, total);
  }

  Value layer_norm() {
    const Value x = operand(0);
    return normalised(map(Op::subtract, {x, mean(x)}));
  }

  Value rms_norm() { return normalised(operand(0)); }

  Value gelu() {
    const Value x = operand(0);
    return gated(x, map(Op::erf, {with(Op::divide, x, std::numbers::sqrt2)}));
  }

  Value gelu_tanh() {
    const Value x = operand(0);
    const Value cube = map(Op::multiply, {map(Op::multiply, {x, x}), x});
    const Value sum = map(Op::add, {x, with(Op::multiply, cube, 0.044715)});
    const double factor = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    return gated(x, map(Op::tanh, {with(Op::multiply, sum, factor)}));
  }

  Value attention() {
    const Value scores = masked(scaled_scores());
    Value weights = map(Op::softmax, {scores});
    if (node_.text("masked_rows") == "guarded") {
      weights = map(Op::select, {map(Op::equal, {weights, weights}), weights, like(weights, 0)});
    }
    const Value result = map(Op::matmul, {weights, operand(2)});
    if (node_.text("masked_rows") != "zero") {
      return result;
    }
    const Value greatest = spread(fold("maximum", scores), node_.shape);
    return map(Op::select, {with(Op::equal, greatest, -infinity), like(result, 0), result});
  }

 private:
  Value operand(size_t position) {
    return cast(graph_, node_.operands[position], type_, node_.layer);
  }

  Value map(Op op, std::vector<Value> operands) {
    return graph_.add(op, std::move(operands), {}, node_.layer);
  }

  Value like(Value other, double value) {
    const Shape shape = graph_[other].shape;
    return filled(graph_, type_, shape, value);
  }

  Value with(Op op, Value left, double right) { return map(op, {left, like(left, right)}); }

  Value fold(const std::string &combine, Value x) {
    return reduced(graph_, x, combine, node_.layer);
  }

  // Repeats one value a row along the last axis of `shape`.
  Value spread(Value rows, const Shape &shape) {
    Indices indices = axes_of(shape);
    indices.pop_back();
    return reindex(graph_, rows, shape, indices);
  }

  Value over_row(const std::string &combine, Value x) {
    return spread(fold(combine, x), node_.shape);
  }

  Value mean(Value x) {
    const Value sum = fold("add", x);
    const Shape rows = graph_[sum].shape;
    const Value count = cast(graph_, iota(graph_, {}, node_.shape.back()), type_, node_.layer);
    return spread(map(Op::divide, {sum, broadcast(graph_, count, rows)}), node_.shape);
  }

  Value normalised(Value x) {
    const Value variance = mean(map(Op::multiply, {x, x}));
    return over(x, map(Op::sqrt, {with(Op::add, variance, node_.real("epsilon"))}));
  }

  // A row's one division is done once.
  Value over(Value x, Value divisor) {
    return map(Op::multiply, {x, map(Op::divide, {like(divisor, 1), divisor})});
  }

  Value gated(Value x, Value gate) {
    return map(Op::multiply, {with(Op::multiply, x, 0.5), with(Op::add, gate, 1)});
  }

  Value scaled_scores() {
    const Value products = map(Op::matmul, {operand(0), matrix_transpose(graph_, operand(1))});
    return with(Op::multiply, products, node_.real("scale"));
  }

  Value masked(Value scores) {
    const ScoreFunction function = ScoreFunction::of(node_);
    for (const auto &[op, constant] : function.steps) {
      scores = constant ? with(op, scores, *constant) : map(op, {scores});
    }
    if (node_.operands.size() > 3) {
      const Value mask = operand(3);
      scores = map(Op::add, {scores, mask});
      if (function.fill) {
        scores = map(Op::select, {with(Op::equal, mask, *function.fill), mask, scores});
      }
    }
    if (node_.integer("causal") == 0) {
      return scores;
    }
    const Shape shape = graph_[scores].shape;
    const Indices axes = axes_of(shape);
    const Value seen = map(Op::less_equal, {iota(graph_, shape, axes.back()),
                                            iota(graph_, shape, axes[axes.size() - 2])});
    return map(Op::select, {seen, scores, like(scores, -infinity)});
  }

  Graph &graph_;
  const Node &node_;
  ElementType type_;
};

std::optional<Value> spell(Speller speller, Op op) {
  switch (op) {
    case Op::softmax:
      return speller.softmax();
    case Op::layer_norm:
      return speller.layer_norm();
    case Op::rms_norm:
      return speller.rms_norm();
    case Op::gelu:
      return speller.gelu();
    case Op::gelu_tanh:
      return speller.gelu_tanh();
    case Op::attention:
      return speller.attention();
    default:
      return std::nullopt;
  }
}

}  // namespace

std::optional<Value> decompose(Graph &graph, const Node &node) {
  const auto result = spell(Speller(graph, node), node.op);
  return result ? std::optional(cast(graph, *result, node.type, node.layer)) : std::nullopt;
}

bool fits_attention_kernel(ElementType type, const Dim &depth, const Dim &width) {
  const auto fits = [](const Dim &extent) {
    const int64_t value = extent.constant().value_or(0);
    return value >= 1 && value <= widest_head;
  };
  return type != ElementType::f64 && fits(depth) && fits(width);
}

}  // namespace frit
