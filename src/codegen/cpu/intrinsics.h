#pragma once

#include <Halide.h>

namespace frit {

// Replaces the calls that generators make with vector code. This comes after lowering, which is
// quicker over a call than over its polynomial, and would rearrange the polynomial.
Halide::Internal::Stmt expand_intrinsics(const Halide::Internal::Stmt &statement);

}  // namespace frit
