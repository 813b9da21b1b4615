#pragma once

#include <Halide.h>

#include <map>
#include <string>

#include "generators/axes.h"

// The target "cpp" leaves vectors to the C++ compiler, so that what is printed stays a loop nest.

namespace frit {

// What a schedule asked of a loop, by the loop's name.
using LoopKinds = std::map<std::string, Halide::Internal::ForType>;

// Makes each vectorised or unrolled loop of a scheduled pipeline a plain one, and returns them.
LoopKinds keep_loops_scalar(const Func &output);

// Spells out the multiply-adds that may be fused, calls Frit's maths functions, and drops what
// only Halide's own back ends need.
Halide::Internal::Stmt spell_for_cpp(const Halide::Internal::Stmt &nest);

// All that such code calls.
std::string cpp_prelude();

}  // namespace frit
