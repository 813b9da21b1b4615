// Division of Dims. Its rules are what lets a chain of reshapes cancel.

#include <algorithm>
#include <numeric>

#include "ir/atom.h"
#include "ir/dim.h"
#include "ir/error.h"

namespace frit {
namespace {

using Term = Dim::Term;

// Its negation does not fit.
constexpr int64_t lowest = std::numeric_limits<int64_t>::min();

auto find_factor(Term &term, const Atom &atom) {
  return std::ranges::find_if(term.factors,
                              [&](const auto &factor) { return factor->text == atom.text; });
}

std::optional<Term> exact_quotient(Term dividend, const Term &divisor) {
  if (divisor.coefficient == -1 ? dividend.coefficient == lowest
                                : dividend.coefficient % divisor.coefficient != 0) {
    return std::nullopt;
  }
  for (const auto &factor : divisor.factors) {
    const auto found = find_factor(dividend, *factor);
    if (found == dividend.factors.end()) {
      return std::nullopt;
    }
    dividend.factors.erase(found);
  }
  dividend.coefficient /= divisor.coefficient;
  return dividend;
}

Term common_factor(const Term &left, Term right) {
  const bool fits = left.coefficient != lowest && right.coefficient != lowest;
  Term common{fits ? std::gcd(left.coefficient, right.coefficient) : 1, {}};
  for (const auto &factor : left.factors) {
    const auto found = find_factor(right, *factor);
    if (found != right.factors.end()) {
      common.factors.push_back(factor);
      right.factors.erase(found);
    }
  }
  return common;
}

// dividend = whole * divisor + rest
struct Parts {
  Dim whole;
  Dim rest;
};

// Long division by the divisor's leading term.
Parts take_multiples(const Dim &dividend, const Dim &divisor) {
  Parts parts{0, dividend};
  for (;;) {
    std::vector<Term> multiples;
    for (const Term &term : parts.rest.terms()) {
      if (auto quotient = exact_quotient(term, divisor.terms()[0])) {
        multiples.push_back(std::move(*quotient));
      }
    }
    if (multiples.empty()) {
      return parts;
    }
    const Dim taken(std::move(multiples));
    parts = {parts.whole + taken, parts.rest - taken * divisor};
  }
}

bool is_remainder_of(const Dim &value, const Dim &divisor) {
  return always_at_most(0, value) && always_at_most(value + 1, divisor);
}

// (g * x + y) / (g * b) is x / b when y lies in [0, g).
std::optional<Dim> cancel_common_factor(const Dim &dividend, const Dim &divisor) {
  Term content = divisor.terms()[0];
  for (const Term &term : divisor.terms()) {
    content = common_factor(content, term);
  }
  for (const Term &term : dividend.terms()) {
    const Dim factor = dim_of(common_factor(content, term));
    if (factor == 1 || factor == divisor || !always_at_most(0, factor)) {
      continue;
    }
    const Parts parts = take_multiples(dividend, factor);
    if (is_remainder_of(parts.rest, factor)) {
      return parts.whole / take_multiples(divisor, factor).whole;
    }
  }
  return std::nullopt;
}

// ((k * b + r) * x + y) / b is k * x when r * x + y lies in [0, b).
std::optional<Dim> round_coefficients(const Dim &dividend, int64_t divisor) {
  std::vector<Term> multiples;
  for (const Term &term : dividend.terms()) {
    multiples.push_back({floor_quotient(term.coefficient, divisor), term.factors});
  }
  const Dim whole(std::move(multiples));
  return whole != 0 && is_remainder_of(dividend - whole * divisor, divisor) ? std::optional(whole)
                                                                            : std::nullopt;
}

// (x / c + y) / b is (x + c * y) / (c * b).
std::optional<Dim> merge_nested_quotient(const Dim &dividend, const Dim &divisor) {
  for (const Term &term : dividend.terms()) {
    const Dim nested = dim_of(term);
    const Atom *atom = nested.atom();
    if (atom != nullptr && atom->kind == Atom::Kind::quotient &&
        (dividend.terms().size() == 1 || atom->right.range().min > 0)) {
      return (atom->left + atom->right * (dividend - nested)) / (atom->right * divisor);
    }
  }
  return std::nullopt;
}

// For a dividend that holds no multiple of the divisor.
Dim divide_rest(const Dim &dividend, const Dim &divisor) {
  if (dividend == 0 || is_remainder_of(dividend, divisor)) {
    return 0;
  }
  if (is_remainder_of(dividend + divisor, divisor)) {
    return -1;
  }
  if (auto quotient = cancel_common_factor(dividend, divisor)) {
    return *quotient;
  }
  const auto by = divisor.constant();
  if (auto quotient = by ? round_coefficients(dividend, *by) : std::nullopt) {
    return *quotient;
  }
  if (auto quotient = merge_nested_quotient(dividend, divisor)) {
    return *quotient;
  }
  return binary_atom(Atom::Kind::quotient, dividend, divisor);
}

}  // namespace

Dim operator/(const Dim &dividend, const Dim &divisor) {
  if (!always_at_most(0, divisor)) {
    fail("cannot divide the dimension {} by {}, which may be negative", dividend.text(),
         divisor.text());
  }
  if (divisor == 0) {
    return 0;
  }
  Parts parts = take_multiples(dividend, divisor);
  if (const auto by = divisor.constant(); by && parts.rest != 0) {
    const Term &last = parts.rest.terms().back();
    const int64_t carried = last.factors.empty() ? floor_quotient(last.coefficient, *by) : 0;
    parts = {parts.whole + carried, parts.rest - divisor * carried};
    if (is_remainder_of(parts.rest - *by, divisor)) {
      return parts.whole + 1;
    }
  }
  return parts.whole + divide_rest(parts.rest, divisor);
}

Dim operator%(const Dim &dividend, const Dim &divisor) {
  return dividend - divisor * (dividend / divisor);
}

Dim ceil_divide(const Dim &dividend, const Dim &divisor) {
  return (dividend + divisor - 1) / divisor;
}

bool always_divides(const Dim &divisor, const Dim &value) {
  return value == 0 || (divisor != 0 && take_multiples(value, divisor).rest == 0);
}

}  // namespace frit
