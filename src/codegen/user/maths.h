#pragma once

#include <Halide.h>

#include "generators/axes.h"

namespace frit {

// A user's plain Halide arithmetic, which is fast-math, as Frit's: it then keeps NaN and the
// infinities, and has the vector functions that built-in ops have.
Expr with_frit_maths(const Expr &expression);
// The same for every definition of a Func, in place.
void use_frit_maths(const Func &func);

}  // namespace frit
