#pragma once

#include <Halide.h>

#include <optional>
#include <vector>

#include "generators/axes.h"
#include "generators/thread_fold.h"
#include "ir/op.h"

namespace frit {

// A Func that folds terms over one RDom with +, *, min or max, as Halide's `sum` and its kin do.
struct PlainFold {
  Op combine;
  Expr term;
  Halide::Internal::ReductionVariable step;
};

std::optional<PlainFold> plain_fold_of(const Func &func);

// Replaces each plain fold behind `output` by Frit's own, in place, in the order that
// `fold_in_order` takes. The schedules of rows then serve.
void use_frit_folds(const Func &output, const FoldOrder &order);

}  // namespace frit
