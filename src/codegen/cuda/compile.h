#pragma once

#include <string>

#include "codegen/files.h"
#include "ir/graph.h"
#include "kernel/parameters.h"
#include "target/target.h"

namespace frit {

// Gives "loops.txt", "kernel.cu", "kernel.ptx", a "kernel.<architecture>.cubin" for each
// architecture, and "launch.json". The kernel takes the data of each input and output, each
// symbol's value, and the fault word's address. Its grid has one dimension.
Files compile_for_cuda(const Graph &kernel, const Target &target, const std::string &symbol,
                       ScheduleParameters &parameters);

}  // namespace frit
