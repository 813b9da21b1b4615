#pragma once

#include <Halide.h>

#include "generators/axes.h"
#include "ir/op.h"

namespace frit {

// How many partial results a fold gathers its lanes into, before the last step.
constexpr int gathered_lanes = 8;

// Folds the innermost axis of `terms` away with `combine`.
//
// The order is part of the algorithm, so that results are the same on every run: `lanes`
// interleaved folds ("partial"), gathered into a few ("gathered"), and then one ("total"). Halide's
// rfactor cannot make these, as it does not know that strict arithmetic may be reordered. `lanes`
// is 1, or a multiple of `gathered_lanes`.
Func fold(const Func &terms, Op combine, const Expr &length, int lanes);

// `terms` as the type that `steps` of them are folded in, one after another. The error of a float32
// sum grows with its length, so a long one is made in float64.
Func accumulated(const Func &terms, Op combine, const Expr &steps);
// `total` in the type of `terms` again.
Func narrowed(const Func &total, const Func &terms);

// The greatest of the same terms. It passes over NaN, and so takes one instruction a step.
Func peak_of(const Func &terms, const Expr &length, int lanes);

}  // namespace frit
