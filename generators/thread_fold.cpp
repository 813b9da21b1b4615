#include "generators/thread_fold.h"

#include "generators/arithmetic.h"
#include "generators/fold.h"

namespace frit {
namespace {

constexpr int warp_levels = 5;
constexpr int warp_threads = 1 << warp_levels;

// The value that the thread whose number differs in the bits of `mask` has.
Expr shuffled(const Expr &value, const Expr &mask) {
  using Halide::Internal::Call;
  return Call::make(value.type(), "frit_shuffle", {value, mask}, Call::Extern);
}

Func fold_in_threads(const Func &terms, Op combine, const Expr &length, int threads, int run) {
  const Var thread("thread");
  const std::vector<Var> axes = over({thread}, terms.dimensions() - 1);
  RDom step(0, run, 0, (length + threads * run - 1) / (threads * run));
  const Expr first = (step.y * threads + thread) * run;
  step.where(first < length);
  const Expr index = Halide::unsafe_promise_clamped(first + step.x, 0, length - 1);
  Func partial("partial");
  partial(axes) = identity_of(combine, terms.type());
  partial(thread, _) = frit::apply(combine, {partial(thread, _), terms(index, _)});
  const RDom level(0, warp_levels);
  partial(axes) = frit::apply(combine, {partial(axes), shuffled(partial(axes), 1 << level)});

  // All threads hold the same, so each may take its own for the first's.
  Func result("folded");
  if (threads == warp_threads) {
    result(_) = partial(0, _);
    return result;
  }
  Func gathered("gathered");
  gathered(axes) = partial(axes);
  const RDom warp(0, threads / warp_threads);
  Func total("total");
  total(axes) = identity_of(combine, terms.type());
  total(thread, _) = frit::apply(combine, {total(thread, _), gathered(warp * warp_threads, _)});
  result(_) = total(0, _);
  return result;
}

}  // namespace

Func fold_in_order(const Func &terms, Op combine, const Expr &length, int threads, int run) {
  if (run == 0) {
    return fold(terms, combine, length, threads);
  }
  // The errors of so many threads mostly cancel.
  const Func wide = accumulated(terms, combine, length / (4 * threads));
  return narrowed(fold_in_threads(wide, combine, length, threads, run), terms);
}

}  // namespace frit
