#pragma once

#include <Halide.h>

namespace frit {

// An unrolled loop with a ragged end has a guard on each step, and each load then waits for the one
// before. This gives such steps a version with one guard for all, which most threads take.
Halide::Internal::Stmt join_guards(const Halide::Internal::Stmt &statement);

}  // namespace frit
