#include "generators/fold.h"

#include <functional>

#include "generators/arithmetic.h"
#include "generators/strict.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;
using Combine = std::function<Expr(const Expr &so_far, const Expr &term)>;

bool is_at_most(const Expr &count, int limit) {
  const Expr most = ir::find_constant_bound(count, ir::Direction::Upper);
  return most.defined() && ir::can_prove(most <= limit);
}

// The steps of a long fold are whole but for the last, and then need no masks. If it is made in a
// wider type, a few terms are first combined in their own, since each conversion is a step too.
Func partial_folds(const Func &terms, const Combine &combine, const Expr &identity,
                   const Expr &length, int lanes, int together) {
  const Var lane("lane");
  const int step = lanes * together;
  const auto term = [&](const Expr &index) -> Expr {
    return terms(ir::promise_clamped(index, 0, length - 1), _);
  };
  Func partial("partial");
  partial(over({lane}, terms.dimensions() - 1)) = identity;
  const auto take = [&](const Expr &next) {
    partial(lane, _) = combine(partial(lane, _), Halide::cast(identity.type(), next));
  };
  const bool is_short = is_at_most(length, 8 * step);
  const Expr done = is_short ? 0 : length / step * step;
  if (!is_short) {
    const RDom whole(0, length / step);
    Expr joined = term(whole * step + lane);
    for (int index = 1; index < together; ++index) {
      joined = combine(joined, term(whole * step + index * lanes + lane));
    }
    take(joined);
  }
  if (is_short || !ir::can_prove(done == length)) {
    RDom rest(0, is_short ? (length + lanes - 1) / lanes : together);
    const Expr index = done + rest * lanes + lane;
    rest.where(index < length);
    take(term(index));
  }
  return partial;
}

Func fold(const Func &terms, const Combine &combine, const Expr &identity, const Expr &length,
          int lanes) {
  const int outer = terms.dimensions() - 1;
  Func total("total");
  total(over({}, outer)) = identity;
  if (lanes == 1) {
    const RDom index(0, length);
    total(_) = combine(total(_), Halide::cast(identity.type(), terms(index, _)));
    return total;
  }

  const Var lane("lane");
  const int together = identity.type() != terms.type() && lanes >= 4 * gathered_lanes ? 4 : 1;
  const Func partial = partial_folds(terms, combine, identity, length, lanes / together, together);
  const RDom share(0, lanes / together / gathered_lanes);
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
  return narrowed(fold(terms, applied, identity_of(combine, wide.type()), length, lanes), terms);
}

Func accumulated(const Func &terms, Op combine, const Expr &steps) {
  constexpr int most_float_steps = 64;
  if (combine != Op::add || terms.type() != Halide::Float(32) ||
      is_at_most(steps, most_float_steps)) {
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
