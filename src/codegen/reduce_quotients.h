#pragma once

#include <Halide.h>

namespace frit {

// Takes terms out of the quotients of indices. Halide's simplifier turns x + (x + y) / c into
// ((c + 1) * x + y) / c, as if no int could overflow, so nothing may be simplified afterwards. It
// also leaves in an inner loop a division or remainder that the loops' ranges make needless.
Halide::Internal::Stmt reduce_quotients(const Halide::Internal::Stmt &statement);
Halide::Expr reduce_quotients(const Halide::Expr &expression);

}  // namespace frit
