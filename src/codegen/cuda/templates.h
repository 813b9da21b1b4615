#pragma once

#include "codegen/cuda/source.h"

namespace frit {

// Prints a group's expressions into the tensor-core template that its schedule chose.
CudaSource print_templates(const KernelPipeline &pipeline, const Signature &signature);

}  // namespace frit
