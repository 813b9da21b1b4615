#include "codegen/cpp/plain_indices.h"

#include <algorithm>
#include <optional>

#include "codegen/find_nodes.h"
#include "codegen/index_sum.h"
#include "generators/axes.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;

bool may_use_memory(const Expr &value) {
  return !find_nodes<ir::Load>(value).empty() || !find_nodes<ir::Call>(value).empty();
}

class PlainIndices : public ir::IRMutator {
  using IRMutator::visit;

  static Expr gathered(const Expr &value) {
    return value.type() == Halide::Int(32) ? sum_of(value).expression().value_or(value) : value;
  }

  Expr visit(const ir::Add *op) override { return gathered(IRMutator::visit(op)); }
  Expr visit(const ir::Sub *op) override { return gathered(IRMutator::visit(op)); }
  Expr visit(const ir::Mul *op) override { return gathered(IRMutator::visit(op)); }

  // An index as `unit * whole + rest`, where the loops keep `rest` from 0 to below `unit`.
  struct Split {
    Expr whole;
    Expr rest;
    int unit = 1;
  };

  std::optional<Split> split(const Expr &index, int unit) const {
    const IndexSum sum = sum_of(index);
    IndexSum whole{.constant = ir::div_imp<int64_t>(sum.constant, unit)};
    IndexSum rest{.constant = ir::mod_imp<int64_t>(sum.constant, unit)};
    int64_t largest = rest.constant;
    for (const auto &[term, factor] : sum.terms) {
      const auto *variable = term.as<ir::Variable>();
      if (factor % unit == 0) {
        whole.add(term, factor / unit);
      } else if (factor > 0 && variable != nullptr && extents_.contains(variable->name)) {
        rest.add(term, factor);
        largest += factor * (extents_.get(variable->name) - 1);
      } else {
        return std::nullopt;
      }
    }
    const auto quotient = whole.expression();
    return largest < unit && quotient ? std::optional(Split{*quotient, *rest.expression(), unit})
                                      : std::nullopt;
  }

  // Tries the divisor as the unit, and then each power of two in it, as vectors' widths are.
  template <typename Division, typename Rebuild>
  Expr visit_division(const Division *op, const Rebuild &rebuild) {
    const Expr dividend = mutate(op->a);
    const auto divisor = op->type == Halide::Int(32) ? ir::as_const_int(op->b).value_or(0) : 0;
    for (const int64_t unit : std::initializer_list<int64_t>{divisor, 64, 32, 16, 8, 4, 2}) {
      const bool divides = divisor > 1 && divisor % unit == 0;
      if (const auto parts = divides ? split(dividend, static_cast<int>(unit)) : std::nullopt) {
        return gathered(rebuild(*parts, static_cast<int>(divisor / unit)));
      }
    }
    return Division::make(dividend, mutate(op->b));
  }

  Expr visit(const ir::Div *op) override {
    return visit_division(op, [](const Split &parts, int divisor) {
      return divisor == 1 ? parts.whole : parts.whole / divisor;
    });
  }

  Expr visit(const ir::Mod *op) override {
    return visit_division(op, [](const Split &parts, int divisor) {
      return divisor == 1 ? parts.rest : parts.whole % divisor * parts.unit + parts.rest;
    });
  }

  Expr visit(const ir::Variable *op) override {
    const Expr *value = replacements_.find(op->name);
    return value == nullptr ? Expr(op) : *value;
  }

  // A name goes if it stands for a sum of other names, or for what already has one.
  template <typename Binding>
  auto visit_let(const Binding *op) -> decltype(op->body) {
    const Expr value = mutate(op->value);
    if (value.type() != Halide::Int(32) || may_use_memory(value)) {
      return Binding::make(op->name, value, mutate(op->body));
    }
    const auto is_name = [](const auto &term) { return term.first.template as<ir::Variable>(); };
    const auto named = names_.find(value);
    if (named != names_.end() || std::ranges::all_of(sum_of(value).terms, is_name)) {
      const ir::ScopedBinding<Expr> binding(replacements_, op->name,
                                            named == names_.end() ? value : named->second);
      return mutate(op->body);
    }
    names_.emplace(value, ir::Variable::make(value.type(), op->name));
    const auto body = mutate(op->body);
    names_.erase(value);
    return Binding::make(op->name, value, body);
  }

  Expr visit(const ir::Let *op) override { return visit_let(op); }
  ir::Stmt visit(const ir::LetStmt *op) override { return visit_let(op); }

  ir::Stmt visit(const ir::For *op) override {
    const Expr bound = ir::find_constant_bound(op->extent, ir::Direction::Upper);
    const int64_t extent = bound.defined() ? ir::as_const_int(bound).value_or(0) : 0;
    const ir::ScopedBinding<int64_t> binding(ir::is_const_zero(op->min) && extent > 0, extents_,
                                             op->name, extent);
    return IRMutator::visit(op);
  }

  ir::Scope<Expr> replacements_;
  std::map<Expr, Expr, ir::IRDeepCompare> names_;
  ir::Scope<int64_t> extents_;  // at most, of loops from 0
};

}  // namespace

ir::Stmt make_indices_plain(const ir::Stmt &nest) {
  return PlainIndices().mutate(nest);
}

}  // namespace frit
