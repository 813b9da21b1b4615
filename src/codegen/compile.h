#pragma once

#include <string>

#include "codegen/files.h"
#include "ir/graph.h"
#include "kernel/parameters.h"
#include "target/target.h"

namespace frit {

// Compiles one of a plan's kernels. Halide's own errors come out as Errors too.
Files compile_kernel(const Graph &kernel, const Target &target, const std::string &symbol,
                     ScheduleParameters &parameters);

// The builds of the outside compilers that a back end's code depends on.
std::string identify_compilers(Backend backend);

}  // namespace frit
