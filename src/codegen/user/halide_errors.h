#pragma once

#include <Halide.h>

#include <string>

namespace frit {

// On one line, and without Halide's own preamble.
std::string message_of(const Halide::Error &error);

// From now on Halide's errors come as Errors, which name the scheduling call that it refused.
void name_directives_in_errors();

// Throws an Error for a bound that the schedule sets and the loop nest is seen to overrun. Halide
// checks those only as it runs, and a kernel keeps none of its checks.
void refuse_short_bounds(const Halide::Internal::Stmt &nest);

}  // namespace frit
