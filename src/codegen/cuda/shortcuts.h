#pragma once

#include <Halide.h>

namespace frit {

// Replaces what the prelude has a quicker way to compute, to the same accuracy or better.
Halide::Internal::Stmt take_shortcuts(const Halide::Internal::Stmt &statement);

}  // namespace frit
