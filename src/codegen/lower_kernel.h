#pragma once

#include <functional>
#include <string>

#include "codegen/pipeline.h"

namespace frit {

// Applies the schedule and lowers. `finish` gets the finished loop nest, free of Halide's checks of
// its buffers, and returns what the module is to hold.
Halide::Module lower_kernel(
    KernelPipeline &pipeline, const Halide::Target &target, const std::string &symbol,
    const std::function<Halide::Internal::Stmt(const Halide::Internal::Stmt &)> &finish);

// Removes each narrowing of a value that was only just widened.
Halide::Internal::Stmt cancel_conversions(const Halide::Internal::Stmt &statement);

}  // namespace frit
