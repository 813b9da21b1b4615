#pragma once

#include <Halide.h>

namespace frit {

// Halide gives each thread a whole copy of a Func that is computed for the block and stored in
// registers. The thread uses only its own elements, so this puts those where the first thread has
// its own. Their indices are then constants, as real registers need. And of the barriers that
// Halide puts between all stages, only those after a use of shared memory stay.
//
// No thread may read what another wrote to global memory, and no barrier may be in a loop.
Halide::Internal::Stmt keep_own_registers(const Halide::Internal::Stmt &block);

}  // namespace frit
