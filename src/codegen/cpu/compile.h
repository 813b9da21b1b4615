#pragma once

#include <Halide.h>

#include <string>

#include "codegen/files.h"
#include "ir/graph.h"
#include "kernel/parameters.h"
#include "target/target.h"

namespace frit {

// What a lowered loop nest needs before LLVM. It then takes each `NAME.buffer` to be a bare
// address, and reads the fault word.
Halide::Internal::Stmt finish_for_cpu(const Halide::Internal::Stmt &nest,
                                      int prefetch_distance = 0);

// Gives "loops.txt" and "kernel.o". The object defines `int <symbol>_argv(void **)`, which takes a
// pointer to the user context, the data of each input and output, a pointer to each symbol's value,
// and a pointer to the fault word's address.
Files compile_for_cpu(const Graph &kernel, const Target &target, const std::string &symbol,
                      ScheduleParameters &parameters);

}  // namespace frit
