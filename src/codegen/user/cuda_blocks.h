#pragma once

#include <Halide.h>

namespace frit {

// Brings a user's CUDA schedule to the form that the printer takes: one loop over blocks, and
// shared memory of a fixed size.
void fit_to_cuda_blocks(Halide::Func output);

}  // namespace frit
