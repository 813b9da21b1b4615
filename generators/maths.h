#pragma once

#include <Halide.h>

#include "generators/axes.h"

// Float32 functions for vectors of any width. Each is within a few units in the last place, and
// gives what the C library does for NaN, the infinities and zero.

namespace frit::maths {

// Results below 2^-125.5 are 0: making a subnormal costs some processors a hundred cycles, and
// every masked score would.
Expr exp(const Expr &x);
Expr log(const Expr &x);
Expr erf(const Expr &x);
Expr tanh(const Expr &x);

// These two hold for |x| up to `largest_angle`, and give anything beyond.
constexpr double largest_angle = 8192;
Expr sin(const Expr &x);
Expr cos(const Expr &x);

}  // namespace frit::maths
