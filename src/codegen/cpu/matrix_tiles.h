#pragma once

#include <Halide.h>

namespace frit {

// Where a schedule leaves a tile's sum of `intrinsic::dot_words` as plain loops, over steps, rows
// and columns, this calls the runtime's main loop in their place: tensorization.
Halide::Internal::Stmt call_matrix_tiles(const Halide::Internal::Stmt &statement);

}  // namespace frit
