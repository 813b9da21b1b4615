#pragma once

#include <Halide.h>

#include "generators/axes.h"
#include "ir/op.h"

namespace frit {

// The order in which a row is folded, which a schedule sets.
struct FoldOrder {
  int lanes = 1;
  // With 0, the lanes are those of `fold`. Else they are threads, which take runs of this many.
  int run = 0;
  // How many neighbouring lanes exchange results by shuffles: a power of two that divides `lanes`.
  int subgroup = 1;
};

// Each thread folds interleaved runs of the terms, and then its subgroup's results ("partial").
// Subgroups share theirs ("gathered"), and every thread folds those ("total"). All three have the
// thread as their first axis.
Func fold_in_order(const Func &terms, Op combine, const Expr &length, const FoldOrder &order);

// The value that the thread whose number differs in the bits of `mask` has.
Expr shuffled(const Expr &value, const Expr &mask);

}  // namespace frit
