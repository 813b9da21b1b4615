#include "codegen/reduce_quotients.h"

#include <algorithm>
#include <cmath>

#include "codegen/index_sum.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;
using Halide::Expr;

struct Division {
  Expr quotient;
  Expr remainder;
};

class ReduceQuotients : public ir::IRMutator {
  using IRMutator::visit;

  ir::Stmt visit(const ir::For *op) override {
    const Expr last = op->min + op->extent - 1;
    const ir::ScopedBinding range(
        ranges_, op->name, ir::ConstantInterval::make_union(range_of(op->min), range_of(last)));
    return IRMutator::visit(op);
  }

  ir::Stmt visit(const ir::LetStmt *op) override { return within_let(op); }
  Expr visit(const ir::Let *op) override { return within_let(op); }

  template <typename Let>
  decltype(Let::body) within_let(const Let *op) {
    const Expr value = mutate(op->value);
    const Expr &given = op->value;
    const bool is_index = value.type().element_of() == Halide::Int(32);
    // Any other term is better known by its name than computed again.
    const bool is_sum = is_index && (given.as<ir::Add>() || given.as<ir::Sub>() ||
                                     given.as<ir::Mul>() || given.as<ir::Ramp>());
    const ir::ScopedBinding range(is_index, ranges_, op->name,
                                  is_index ? range_of(value) : ir::ConstantInterval());
    const ir::ScopedBinding sum(is_sum, sums_, op->name,
                                is_sum ? sum_of(value, sums_) : IndexSum());
    return Let::make(op->name, value, mutate(op->body));
  }

  Expr visit(const ir::Div *op) override {
    const int64_t divisor = ir::as_const_int(op->b).value_or(0);
    if (op->type.element_of() != Halide::Int(32) || divisor < 2) {
      return IRMutator::visit(op);
    }
    const Expr dividend = mutate(op->a);
    IndexSum inside = sum_of(dividend, sums_);
    if (const auto parts = without_division(inside, divisor)) {
      return Halide::cast(op->type, parts->quotient);
    }
    const auto is_scaled = [&](const auto &term) {
      return std::abs(term.second) >= std::max<int64_t>(divisor - 1, 2);
    };
    if (std::ranges::none_of(inside.terms, is_scaled) ||
        Halide::Int(32).can_represent(range_of(inside))) {
      return ir::Div::make(dividend, op->b);
    }
    IndexSum outside;
    for (auto &[term, factor] : inside.terms) {
      const int64_t wholes =
          std::llround(static_cast<double>(factor) / static_cast<double>(divisor));
      outside.add(term, wholes);
      factor -= wholes * divisor;
    }
    return outside.expression().value() + inside.expression().value() / op->b;
  }

  Expr visit(const ir::Mod *op) override {
    const int64_t divisor = ir::as_const_int(op->b).value_or(0);
    if (op->type.element_of() != Halide::Int(32) || divisor < 2) {
      return IRMutator::visit(op);
    }
    const Expr dividend = mutate(op->a);
    const auto parts = without_division(sum_of(dividend, sums_), divisor);
    return parts ? Halide::cast(op->type, parts->remainder) : ir::Mod::make(dividend, op->b);
  }

  ir::ConstantInterval range_of(const Expr &value) const {
    return ir::constant_integer_bounds(value, ranges_);
  }

  ir::ConstantInterval range_of(const IndexSum &sum) const {
    ir::ConstantInterval total = ir::ConstantInterval::single_point(sum.constant);
    for (const auto &[term, factor] : sum.terms) {
      total += range_of(term) * factor;
    }
    return total;
  }

  // If all but the multiples of the divisor come to less than it.
  std::optional<Division> without_division(const IndexSum &sum, int64_t divisor) const {
    IndexSum whole{.constant = ir::div_imp(sum.constant, divisor)};
    IndexSum rest{.constant = ir::mod_imp(sum.constant, divisor)};
    for (const auto &[term, factor] : sum.terms) {
      factor % divisor == 0 ? whole.add(term, factor / divisor) : rest.add(term, factor);
    }
    const ir::ConstantInterval range = range_of(rest);
    const auto quotient = whole.expression();
    const auto remainder = rest.expression();
    return range >= 0 && range < divisor && quotient && remainder
               ? std::optional(Division{*quotient, *remainder})
               : std::nullopt;
  }

  ir::Scope<ir::ConstantInterval> ranges_;
  IndexSum::Lets sums_;
};

}  // namespace

ir::Stmt reduce_quotients(const ir::Stmt &statement) {
  return ReduceQuotients().mutate(statement);
}

Expr reduce_quotients(const Expr &expression) {
  return ReduceQuotients().mutate(expression);
}

}  // namespace frit
