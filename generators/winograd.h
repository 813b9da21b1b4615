#pragma once

#include <Halide.h>

#include "generators/contraction.h"
#include "ir/winograd.h"

namespace frit {

// The tiles of a convolution by Winograd's algorithm, a block of tiles at a time.
struct WinogradTiles {
  Func patches;  // (channel, x, y, tile, block), of as many points a side as the algorithm has
  Expr count;    // in the block that `Var::implicit(2)` stands for
  Expr channels;
};

// mended(filter, x, y, tile, block), of `filters` (filter, k) in the rows that `Winograd` lists.
//
// "half_spread" and "spread" transform the patches, one axis and then the other. The roles of
// `contract` multiply them at each point, and "half_gathered" and "mended" transform back. That
// would carry a NaN or a huge pixel to outputs that do not see it, so a tile that has one, which
// "peaks" and "peak" find, is summed "direct".
Func convolve_tiles(const Winograd &winograd, const WinogradTiles &tiles, const Func &filters,
                    const Expr &columns, const Summation &summation);

}  // namespace frit
