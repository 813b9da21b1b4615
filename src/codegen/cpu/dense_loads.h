#pragma once

#include <Halide.h>

namespace frit {

// A vector load at a clamped, reflected or divided index is a gather, although that bites only at
// an edge. This gives each such load a dense form, taken away from the edges, and a clamped one a
// masked form for those. Of a select between loads by position, only what is wanted is loaded.
Halide::Internal::Stmt densify_clamped_loads(const Halide::Internal::Stmt &statement);

}  // namespace frit
