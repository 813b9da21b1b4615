#pragma once

#include <Halide.h>

namespace frit {

// Does five things that no schedule can, for each register tile that calls `intrinsic::if_needed`.
//
// It checks an index that picks a whole matrix before the tile, and not at each of its loads.
//
// Where tile after tile reads the same contiguous run of an input, it spreads over them the
// prefetch of the run that follows, for which the first of the next tiles would otherwise wait.
//
// It gives each row whose place takes a division, as a convolution's does, a pointer before the
// tile. LLVM would work parts of those out again in the innermost loop.
//
// It makes the tile a function of its own. In a larger one, LLVM gives some of its registers to the
// epilogue's constants and to addresses, and spills a sum.
//
// It gives the tile's loop a version for each number of rows, so a ragged one costs only its share.
Halide::Internal::Stmt optimize_tile_loops(const Halide::Internal::Stmt &statement);

}  // namespace frit
