#pragma once

#include <Halide.h>

namespace frit {

// Keeps a long row in the place of its result, which the last pass then writes over. With a buffer
// of its own, the row, its input and its result would not stay in the cache together.
Halide::Internal::Stmt keep_rows_in_results(const Halide::Internal::Stmt &statement);

}  // namespace frit
