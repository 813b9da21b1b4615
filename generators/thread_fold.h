#pragma once

#include <Halide.h>

#include <string>

#include "generators/axes.h"
#include "ir/op.h"

namespace frit {

// With a `run` of 0 this is `fold`, over `threads` lanes. Else it has the order of a GPU's block.
// Each of `threads`, a multiple of 32, folds interleaved
// runs of `run` terms and then its warp's results ("partial"). Warps share theirs ("gathered"), and
// every thread folds those ("total"). All three have the thread as their first axis.
Func fold_in_order(const Func &terms, Op combine, const Expr &length, int threads, int run);

}  // namespace frit
