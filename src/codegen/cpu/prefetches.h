#pragma once

#include <Halide.h>

// The processor's own prefetch follows a steady stream. A kernel that works in passes reads and
// writes memory in bursts, and would wait for each with nothing else to do.

namespace frit {

// While a register tile's sum or a row's statistic is made, asks for the place of the result, and
// for the next rows.
Halide::Internal::Stmt prefetch_passes(const Halide::Internal::Stmt &statement);

// Each dense access to an input or an output asks for what lies so many elements further, unless
// that is 0, or for what it will be in the `Schedule::next_task`.
Halide::Internal::Stmt prefetch_ahead(const Halide::Internal::Stmt &statement, int distance);

}  // namespace frit
