#include "generators/thread_fold.h"

#include <bit>

#include "generators/arithmetic.h"
#include "generators/fold.h"

namespace frit {
namespace {

Func fold_in_threads(const Func &terms, Op combine, const Expr &length, const FoldOrder &order) {
  const auto [threads, run, subgroup] = order;
  const Var thread("thread");
  const std::vector<Var> axes = over({thread}, terms.dimensions() - 1);
  RDom step(0, run, 0, (length + threads * run - 1) / (threads * run));
  const Expr first = (step.y * threads + thread) * run;
  step.where(first < length);
  // A run's terms may be computed together, ahead of that test.
  Func staged;
  staged(_) = terms(_);
  const Expr index = run == 1 ? Halide::unsafe_promise_clamped(first, 0, length - 1)
                              : Halide::min(first, length - run) + step.x;
  Func partial("partial");
  partial(axes) = identity_of(combine, terms.type());
  partial(thread, _) = frit::apply(combine, {partial(thread, _), staged(index, _)});
  if (subgroup > 1) {
    const RDom level(0, std::countr_zero<unsigned>(subgroup));
    partial(axes) = frit::apply(combine, {partial(axes), shuffled(partial(axes), 1 << level)});
  }

  // All threads hold the same, so each may take its own for the first's.
  Func result("folded");
  if (threads == subgroup) {
    result(_) = partial(0, _);
    return result;
  }
  Func gathered("gathered");
  gathered(axes) = partial(axes);
  const RDom other(0, threads / subgroup);
  Func total("total");
  total(axes) = identity_of(combine, terms.type());
  total(thread, _) = frit::apply(combine, {total(thread, _), gathered(other * subgroup, _)});
  result(_) = total(0, _);
  return result;
}

}  // namespace

Func fold_in_order(const Func &terms, Op combine, const Expr &length, const FoldOrder &order) {
  if (order.run == 0) {
    return fold(terms, combine, length, order.lanes);
  }
  // The errors of several threads mostly cancel.
  const Func wide = accumulated(terms, combine, length / (order.lanes == 1 ? 1 : 4 * order.lanes));
  return narrowed(fold_in_threads(wide, combine, length, order), terms);
}

Expr shuffled(const Expr &value, const Expr &mask) {
  using Halide::Internal::Call;
  return Call::make(value.type(), "frit_shuffle", {value, mask}, Call::Extern);
}

}  // namespace frit
