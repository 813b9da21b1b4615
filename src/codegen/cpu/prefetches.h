#pragma once

#include <Halide.h>

namespace frit {

// Prefetches the place of a result while a row's prologue, or a register tile's sum, is computed.
// The short pass that writes the result would otherwise wait for each line of the cache, with
// nothing else to do.
Halide::Internal::Stmt prefetch_results(const Halide::Internal::Stmt &statement);

}  // namespace frit
