#pragma once

#include "codegen/cuda/source.h"

namespace frit {

// Lowers a pipeline under its schedule, and prints the loop nest that Halide would have offloaded.
CudaSource print_loop_nest(KernelPipeline &pipeline, const Signature &signature);

}  // namespace frit
