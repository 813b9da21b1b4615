#include "planner/control/largest_shapes.h"

#include <algorithm>

#include "ir/limits.h"
#include "ir/regions.h"

namespace frit {
namespace {

struct Bounds {
  Dim low;
  Dim high;
};

// No extent is greater, and a product of two such fits in 64 bits.
constexpr int64_t limit = limits::tensor_elements;

Bounds constant_bounds(const Range &range) {
  return {std::clamp(range.min, -limit, limit), std::clamp(range.max, -limit, limit)};
}

class Bounder {
 public:
  explicit Bounder(const Graph &graph) : graph_(graph), definers_(definers_of(graph)) {}

  bool varies(const Dim &dim) const { return names_any(dim, definers_); }

  Bounds of(const Dim &dim) const {
    Bounds sum;
    for (const Dim::Term &term : dim.terms()) {
      const Dim whole(std::vector{term});
      const Bounds own = varies(whole) ? of(term) : Bounds{whole, whole};
      sum = {sum.low + own.low, sum.high + own.high};
    }
    return sum;
  }

 private:
  Bounds of(const Dim::Term &term) const {
    Bounds product{1, 1};
    for (const auto &factor : term.factors) {
      if (factor->range.min < 0) {
        return constant_bounds(Dim(std::vector{term}).range());
      }
      const Bounds own = of(factor);
      product = {product.low * max(own.low, 0), min(product.high * own.high, limit)};
    }
    if (term.coefficient < 0) {
      std::swap(product.low, product.high);
    }
    return {product.low * term.coefficient, product.high * term.coefficient};
  }

  Bounds of(const std::shared_ptr<const Atom> &atom) const {
    if (const Dim whole(std::vector{Dim::Term{1, {atom}}}); !varies(whole)) {
      return {whole, whole};
    }
    if (atom->kind == Atom::Kind::symbol) {
      const Node &definer = graph_[definers_.at(atom->name)];
      const auto [low, high] = constant_bounds(atom->range);
      return {low,
              definer.attributes.contains("most") ? min(of(definer.dim("most")).high, high) : high};
    }
    const Bounds left = of(atom->left);
    const Bounds right = of(atom->right);
    if (atom->kind == Atom::Kind::quotient) {
      return {max(left.low, 0) / max(right.high, 1), left.high / max(right.low, 1)};
    }
    return atom->kind == Atom::Kind::minimum
               ? Bounds{min(left.low, right.low), min(left.high, right.high)}
               : Bounds{max(left.low, right.low), max(left.high, right.high)};
  }

  const Graph &graph_;
  Definers definers_;
};

}  // namespace

std::map<size_t, Shape> largest_shapes(const Graph &graph) {
  const Bounder bounder(graph);
  std::map<size_t, Shape> shapes;
  for (size_t index = 0; index < graph.outputs.size(); ++index) {
    const Shape &shape = graph[graph.outputs[index].value].shape;
    if (std::ranges::any_of(shape, [&](const Dim &extent) { return bounder.varies(extent); })) {
      for (const Dim &extent : shape) {
        shapes[index].push_back(min(bounder.of(extent).high, limit));
      }
    }
  }
  return shapes;
}

}  // namespace frit
