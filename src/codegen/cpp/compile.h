#pragma once

#include <string>

#include "codegen/files.h"
#include "ir/graph.h"
#include "kernel/parameters.h"
#include "target/target.h"

namespace frit {

// Gives "loops.txt", "kernel.cpp", and the "prelude.h" that it includes, which is the same for
// every kernel. The source defines `<symbol>_argv` as `compile_for_cpu` does.
Files compile_for_cpp(const Graph &kernel, const Target &target, const std::string &symbol,
                      ScheduleParameters &parameters);

}  // namespace frit
