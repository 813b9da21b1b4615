#pragma once

#include <Halide.h>

namespace frit {

// A load waits long for a masked store before it, and LLVM keeps no masked sum in a register. So
// where a task's own buffer is made of whole vectors, this reads and writes them whole, and
// selects.
Halide::Internal::Stmt unmask_whole_vectors(const Halide::Internal::Stmt &statement);

}  // namespace frit
