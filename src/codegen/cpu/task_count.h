#pragma once

#include "codegen/pipeline.h"

namespace frit {

// How many tasks the widest of a kernel's parallel loops has, with each symbol at its nominal size.
// 1 if it has none.
int64_t count_tasks(const Halide::Internal::Stmt &nest, const KernelPipeline &pipeline);

}  // namespace frit
