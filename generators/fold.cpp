#include "generators/fold.h"

#include <functional>

#include "generators/arithmetic.h"
#include "generators/strict.h"

namespace frit {
namespace {

using Combine = std::function<Expr(const Expr &so_far, const Expr &term)>;

Func fold(const Func &terms, const Combine &combine, const Expr &identity, const Expr &length,
          int lanes) {
  const int outer = terms.dimensions() - 1;
  Func total("total");
  total(over({}, outer)) = identity;
  if (lanes == 1) {
    const RDom index(0, length);
    total(_) = combine(total(_), terms(index, _));
    return total;
  }

  const Var lane("lane");
  RDom step(0, (length + lanes - 1) / lanes);
  const Expr index = step * lanes + lane;
  step.where(index < length);
  Func partial("partial");
  partial(over({lane}, outer)) = identity;
  partial(lane, _) =
      combine(partial(lane, _), terms(Halide::Internal::promise_clamped(index, 0, length - 1), _));

  const RDom share(0, lanes / gathered_lanes);
  Func gathered("gathered");
  gathered(over({lane}, outer)) = identity;
  gathered(lane, _) = combine(gathered(lane, _), partial(share * gathered_lanes + lane, _));

  const RDom last(0, gathered_lanes);
  total(_) = combine(total(_), gathered(last, _));
  return total;
}

}  // namespace

Func fold(const Func &terms, Op combine, const Expr &length, int lanes) {
  const auto applied = [=](const Expr &so_far, const Expr &term) {
    return frit::apply(combine, {so_far, term});
  };
  // The errors of several lanes partly cancel.
  const Func wide = accumulated(terms, combine, length / (lanes == 1 ? 1 : 2 * lanes));
  return narrowed(fold(wide, applied, identity_of(combine, wide.type()), length, lanes), terms);
}

Func accumulated(const Func &terms, Op combine, const Expr &steps) {
  namespace ir = Halide::Internal;
  constexpr int most_float_steps = 64;
  const Expr most = ir::find_constant_bound(steps, ir::Direction::Upper);
  if (combine != Op::add || terms.type() != Halide::Float(32) ||
      (most.defined() && ir::can_prove(most <= most_float_steps))) {
    return terms;
  }
  Func wide;
  wide(_) = Halide::cast<double>(terms(_));
  return wide;
}

Func narrowed(const Func &total, const Func &terms) {
  if (total.type() == terms.type()) {
    return total;
  }
  Func narrow;
  narrow(_) = Halide::cast(terms.type(), total(_));
  return narrow;
}

Func peak_of(const Func &terms, const Expr &length, int lanes) {
  const auto greater = [](const Expr &so_far, const Expr &term) {
    return strict::greater(term, so_far);
  };
  return fold(terms, greater, identity_of(Op::maximum, terms.type()), length, lanes);
}

}  // namespace frit
