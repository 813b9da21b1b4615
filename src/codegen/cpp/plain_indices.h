#pragma once

#include <Halide.h>

namespace frit {

// Writes each index as a sum of multiples, with like terms gathered and with the quotients that the
// loops' bounds decide. Halide finds these only once it has unrolled a loop or made it a vector,
// and without them a C++ compiler sees neither a dense load nor a tile that fits in registers.
Halide::Internal::Stmt make_indices_plain(const Halide::Internal::Stmt &nest);

}  // namespace frit
