#pragma once

#include <string>

#include "codegen/files.h"
#include "ir/graph.h"
#include "ir/target.h"
#include "schedules/parameters.h"

namespace frit {

// Gives "loops.txt" and "kernel.o". The object defines `int <symbol>_argv(void **)`, which takes a
// pointer to the user context, the data of each input and output, a pointer to each symbol's value,
// and a pointer to the fault word's address.
Files compile_for_cpu(const Graph &kernel, const Target &target, const std::string &symbol,
                      ScheduleParameters &parameters);

}  // namespace frit
