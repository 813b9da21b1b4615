#include "codegen/symbols.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <sstream>

#include "ir/error.h"
#include "ir/index_map.h"

namespace frit {

namespace ir = Halide::Internal;

namespace {

// Whether a term, here or within a quotient, is known to outgrow 32 bits. Views that undo each
// other can leave such terms, which cancel.
bool has_wide_terms(const Dim &dim) {
  const Halide::Type narrow = Halide::Int(32);
  return std::ranges::any_of(dim.terms(), [&](const Dim::Term &term) {
    const Dim part({term});
    bool is_static = true;
    part.for_each_atom([&](const Atom &atom) { is_static &= atom.kind != Atom::Kind::symbol; });
    const Range range = is_static ? part.range() : Range{term.coefficient, term.coefficient};
    return !narrow.can_represent(range.min) || !narrow.can_represent(range.max) ||
           std::ranges::any_of(term.factors, [](const auto &atom) {
             return has_wide_terms(atom->left) || has_wide_terms(atom->right);
           });
  });
}

}  // namespace

Symbols::Symbols(const Graph &kernel) {
  for (const auto &[name, range] : kernel.symbols()) {
    Halide::Param<int> parameter(fmt::format("dim_{}", parameters_.size()));
    constexpr int64_t largest = std::numeric_limits<int>::max();
    parameter.set_min_value(static_cast<int>(std::min(range.min, largest)));
    // A large bound helps no proof, and products of such bounds overflow in Halide's analysis.
    if (range.max <= 1 << 12) {
      parameter.set_max_value(static_cast<int>(range.max));
    }
    parameters_.emplace(name, parameter);
    symbols_.emplace(parameter.name(), Dim::symbol(name, range));
  }
}

std::vector<Halide::Param<int>> Symbols::parameters() const {
  const auto values = parameters_ | std::views::values;
  return {values.begin(), values.end()};
}

Expr Symbols::expression(const Dim &dim, const std::vector<Expr> &axes, Halide::Type type) const {
  if (type == Halide::Int(32) && has_axes(dim) && has_wide_terms(dim)) {
    return Halide::cast(type, expression(dim, axes, Halide::Int(64)));
  }
  Expr sum;
  for (const Dim::Term &term : dim.terms()) {
    if (!type.can_represent(term.coefficient)) {
      fail("the index {} does not fit in {} bits", dim.text(), type.bits());
    }
    Expr product = ir::make_const(type, term.coefficient);
    for (const auto &factor : term.factors) {
      const Expr value = expression(*factor, axes, type);
      product = ir::is_const_one(product) ? value : value * product;
    }
    sum = sum.defined() ? sum + product : product;
  }
  return sum.defined() ? sum : ir::make_zero(type);
}

Expr Symbols::expression(const Atom &atom, const std::vector<Expr> &axes, Halide::Type type) const {
  if (atom.kind == Atom::Kind::symbol) {
    return Halide::cast(type, parameters_.at(atom.name));
  }
  if (atom.kind == Atom::Kind::axis) {
    return Halide::cast(type, axes.at(atom.position));
  }
  const Expr left = expression(atom.left, axes, type);
  if (atom.kind != Atom::Kind::quotient) {
    const Expr right = expression(atom.right, axes, type);
    return atom.kind == Atom::Kind::minimum ? Halide::min(left, right) : Halide::max(left, right);
  }
  // The constant factor goes first: Halide can see that a vector's lanes share that quotient.
  int64_t factor = 0;
  for (const Dim::Term &term : atom.right.terms()) {
    factor = std::gcd(factor, term.coefficient);
  }
  return left / expression(factor, axes, type) / expression(atom.right / factor, axes, type);
}

std::vector<Expr> Symbols::reversed(const Shape &dims) const {
  std::vector<Expr> expressions;
  for (const Dim &dim : dims | std::views::reverse) {
    expressions.push_back(expression(dim));
  }
  return expressions;
}

Dim Symbols::dim(const Expr &expression) const {
  if (const auto value = ir::as_const_int(expression)) {
    return *value;
  }
  if (const auto *variable = expression.as<ir::Variable>();
      variable && symbols_.contains(variable->name)) {
    return symbols_.at(variable->name);
  }
  if (const auto *op = expression.as<ir::Add>()) {
    return dim(op->a) + dim(op->b);
  }
  if (const auto *op = expression.as<ir::Sub>()) {
    return dim(op->a) - dim(op->b);
  }
  if (const auto *op = expression.as<ir::Mul>()) {
    return dim(op->a) * dim(op->b);
  }
  if (const auto *op = expression.as<ir::Div>()) {
    return dim(op->a) / max(dim(op->b), 0);
  }
  if (const auto *op = expression.as<ir::Mod>()) {
    return dim(op->a) % max(dim(op->b), 0);
  }
  if (const auto *op = expression.as<ir::Min>()) {
    return min(dim(op->a), dim(op->b));
  }
  if (const auto *op = expression.as<ir::Max>()) {
    return max(dim(op->a), dim(op->b));
  }
  std::ostringstream text;
  text << expression;
  fail("the size {} is not an expression of the model's dimensions", text.str());
}

}  // namespace frit
