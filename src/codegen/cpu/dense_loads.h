#pragma once

#include <Halide.h>

namespace frit {

// A vector load at a clamped index is a gather, although the clamp bites only at an edge. This
// gives each such load a dense form, taken whenever no lane is clamped, and a masked one for the
// edges. A select between loads that is the same for a whole vector becomes a branch.
Halide::Internal::Stmt densify_clamped_loads(const Halide::Internal::Stmt &statement);

}  // namespace frit
