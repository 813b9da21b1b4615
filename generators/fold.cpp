#include "generators/fold.h"

#include "generators/arithmetic.h"

namespace frit {

Func fold(const Func &terms, Op combine, const Expr &length, int lanes) {
  const int outer = terms.dimensions() - 1;
  const Expr identity = identity_of(combine, terms.type());
  Func total("total");
  total(over({}, outer)) = identity;
  if (lanes == 1) {
    const RDom index(0, length);
    total(_) = frit::apply(combine, {total(_), terms(index, _)});
    return total;
  }

  const Var lane("lane");
  RDom step(0, (length + lanes - 1) / lanes);
  const Expr index = step * lanes + lane;
  step.where(index < length);
  Func partial("partial");
  partial(over({lane}, outer)) = identity;
  partial(lane, _) = frit::apply(
      combine,
      {partial(lane, _), terms(Halide::Internal::promise_clamped(index, 0, length - 1), _)});

  const RDom share(0, lanes / gathered_lanes);
  Func gathered("gathered");
  gathered(over({lane}, outer)) = identity;
  gathered(lane, _) =
      frit::apply(combine, {gathered(lane, _), partial(share * gathered_lanes + lane, _)});

  const RDom last(0, gathered_lanes);
  total(_) = frit::apply(combine, {total(_), gathered(last, _)});
  return total;
}

}  // namespace frit
