#pragma once

#include "codegen/pipeline.h"

namespace frit {

// Where a thread reads even and odd 16-bit elements of an input apart, as a window with a stride of
// two does, this loads the pair that each is in. The compiler then makes one load of the two.
Halide::Internal::Stmt pair_loads(const Halide::Internal::Stmt &statement,
                                  const KernelPipeline &pipeline);

}  // namespace frit
