#pragma once

#include <Halide.h>

namespace frit {

// Replaces what the prelude has a quicker way to compute, to about the same accuracy.
Halide::Internal::Stmt take_shortcuts(const Halide::Internal::Stmt &statement);

}  // namespace frit
