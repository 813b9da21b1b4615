#pragma once

#include "kernel.h"

namespace shim {

// Runs every block of a launch, one at a time. A barrier or a shuffle that a GPU could not finish
// ends the process with a message. Only one thread may be in here at a time.
void run_blocks(const Kernel &kernel, void *const *parameters, Point blocks, Point threads,
                unsigned shared_bytes);

}  // namespace shim
