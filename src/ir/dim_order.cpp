// Proofs that one Dim is at most another, and the minimum and maximum that rest on them.

#include <algorithm>

#include "ir/atom.h"
#include "ir/dim.h"
#include "ir/error.h"

namespace frit {
namespace {

// An expression as `slope * atom + rest`.
struct Linear {
  const Atom *atom = nullptr;
  Dim slope;
  Dim rest;
};

Linear split_at_deepest_atom(const Dim &dim) {
  const Atom *deepest = nullptr;
  for (const Dim::Term &term : dim.terms()) {
    for (const auto &factor : term.factors) {
      if (deepest == nullptr || factor->depth > deepest->depth) {
        deepest = factor.get();
      }
    }
  }
  std::vector<Dim::Term> slope;
  std::vector<Dim::Term> rest;
  for (Dim::Term term : dim.terms()) {
    const auto found = std::ranges::find_if(
        term.factors, [&](const auto &factor) { return factor->text == deepest->text; });
    if (found == term.factors.end()) {
      rest.push_back(std::move(term));
    } else {
      term.factors.erase(found);
      slope.push_back(std::move(term));
    }
  }
  return {deepest, Dim(std::move(slope)), Dim(std::move(rest))};
}

// Replaces one atom at a time by the bound at which the expression is least, outermost first.
class Prover {
 public:
  bool is_not_negative(const Dim &dim) {
    const Range range = dim.range();
    if (range.min >= 0 || range.max < 0 || --steps_left_ < 0) {
      return range.min >= 0;
    }
    const Linear linear = split_at_deepest_atom(dim);
    if (is_not_negative(linear.slope)) {
      return holds_at_bound(linear, /*lower=*/true);
    }
    return is_not_negative(-linear.slope) && holds_at_bound(linear, /*lower=*/false);
  }

 private:
  bool holds_at(const Linear &linear, const Dim &value) {
    return is_not_negative(linear.slope * value + linear.rest);
  }

  bool holds_at_numeric_bound(const Linear &linear, bool lower) {
    const int64_t bound = lower ? linear.atom->range.min : linear.atom->range.max;
    return bound != Range::unbounded && bound != -Range::unbounded && holds_at(linear, bound);
  }

  bool holds_at_bound(const Linear &linear, bool lower) {
    const Atom &atom = *linear.atom;
    switch (atom.kind) {
      case Atom::Kind::symbol:
        return holds_at_numeric_bound(linear, lower);
      case Atom::Kind::axis:
        return holds_at(linear, lower ? Dim(0) : atom.left - 1);
      case Atom::Kind::quotient: {
        // Scaled by the divisor b, the quotient of a lies in [a - b + 1, a].
        const Dim scaled = lower ? atom.left - atom.right + 1 : atom.left;
        return is_not_negative(linear.slope * scaled + atom.right * (linear.rest + 1) - 1) ||
               holds_at_numeric_bound(linear, lower);
      }
      default:
        if (lower == (atom.kind == Atom::Kind::minimum)) {
          return holds_at(linear, atom.left) && holds_at(linear, atom.right);
        }
        return holds_at(linear, atom.left) || holds_at(linear, atom.right);
    }
  }

  int steps_left_ = 128;
};

Dim extremum(Atom::Kind kind, const Dim &left, const Dim &right) {
  const bool is_minimum = kind == Atom::Kind::minimum;
  if (always_at_most(left, right)) {
    return is_minimum ? left : right;
  }
  if (always_at_most(right, left)) {
    return is_minimum ? right : left;
  }
  const bool in_order = right.constant() || (!left.constant() && left.text() < right.text());
  return in_order ? binary_atom(kind, left, right) : binary_atom(kind, right, left);
}

}  // namespace

bool always_at_most(const Dim &left, const Dim &right) {
  const int64_t highest = left.range().max;
  const int64_t lowest = right.range().min;
  if (highest <= lowest && lowest != -Range::unbounded) {
    return true;
  }
  try {
    return Prover().is_not_negative(right - left);
  } catch (const Error &) {
    return false;  // a step of the proof overflowed
  }
}

Dim min(const Dim &left, const Dim &right) {
  return extremum(Atom::Kind::minimum, left, right);
}

Dim max(const Dim &left, const Dim &right) {
  return extremum(Atom::Kind::maximum, left, right);
}

}  // namespace frit
