#pragma once

#include <Halide.h>

#include "generators/axes.h"

namespace frit {

// product(column, row, _), the sum over `depth` of a(k, row, _) * b(column, k, _).
//
// Its roles are the operands "left" and "right", which tiles may read past `rows` and `columns`,
// the accumulator "sum", and the finished "product".
Func contract(const Func &a, const Func &b, const Expr &rows, const Expr &columns,
              const Expr &depth);

}  // namespace frit
