#include "codegen/index_sum.h"

#include <algorithm>
#include <map>

namespace frit {

namespace ir = Halide::Internal;
using Halide::Expr;

void IndexSum::add(const Expr &index, int64_t factor, const Lets &lets) {
  const auto *product = index.as<ir::Mul>();
  const auto *variable = index.as<ir::Variable>();
  const auto *ramp = index.as<ir::Ramp>();
  if (const auto number = ir::as_const_int(index)) {
    constant += *number * factor;
  } else if (const auto *sum = index.as<ir::Add>()) {
    add(sum->a, factor, lets);
    add(sum->b, factor, lets);
  } else if (const auto *difference = index.as<ir::Sub>()) {
    add(difference->a, factor, lets);
    add(difference->b, -factor, lets);
  } else if (product != nullptr && ir::as_const_int(product->b)) {
    add(product->a, factor * ir::as_const_int(product->b).value(), lets);
  } else if (const auto *each = index.as<ir::Broadcast>(); each && each->value.type().is_scalar()) {
    add(each->value, factor, lets);
  } else if (ramp != nullptr && ramp->base.type().is_scalar() && !ir::is_const_zero(ramp->base)) {
    add(ramp->base, factor, lets);
    add(ir::Ramp::make(0, ramp->stride, ramp->lanes), factor);
  } else if (variable != nullptr && lets.contains(variable->name)) {
    const IndexSum named = lets.get(variable->name);
    constant += named.constant * factor;
    for (const auto &[term, times] : named.terms) {
      add(term, times * factor);
    }
  } else {
    const auto same =
        std::ranges::find_if(terms, [&](const auto &term) { return ir::equal(term.first, index); });
    (same == terms.end() ? terms.emplace_back(index, 0) : *same).second += factor;
  }
}

std::optional<Expr> IndexSum::expression() const {
  std::multimap<int64_t, Expr, std::greater<>> by_factor;
  for (const auto &[term, factor] : terms) {
    if (std::abs(factor) > INT32_MAX) {
      return std::nullopt;
    }
    by_factor.emplace(factor, term);
  }
  by_factor.erase(0);
  Expr sum;
  for (const auto &[factor, term] : by_factor) {
    const auto size = static_cast<int>(sum.defined() ? std::abs(factor) : factor);
    const Expr multiple = size == 1 ? term : term * size;
    sum = !sum.defined() ? multiple : (factor > 0 ? sum + multiple : sum - multiple);
  }
  if (std::abs(constant) > INT32_MAX) {
    return std::nullopt;
  }
  const Expr number = static_cast<int>(constant);
  return !sum.defined() ? number : (constant == 0 ? sum : sum + number);
}

IndexSum sum_of(const Expr &index, const IndexSum::Lets &lets) {
  IndexSum sum;
  sum.add(index, 1, lets);
  return sum;
}

}  // namespace frit
