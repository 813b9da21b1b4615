#pragma once

#include <Halide.h>

#include <string>

#include "generators/axes.h"

namespace frit {

// What a schedule may ask of a contraction's algorithm.
struct Summation {
  // If not 0, it divides the depth. "sum" is then over one block of the depth, its third axis, and
  // "product" adds up the blocks.
  int depth_block = 0;
  // Whether each step of a sum goes through `intrinsic::if_needed`.
  bool marks_rows = false;
};

// product(column, row, _), the sum over `depth` of a(k, row, _) * b(column, k, _).
//
// Its roles are the operands "left" and "right", which tiles may read past `rows` and `columns`,
// the accumulator "sum", and the finished "product".
Func contract(const Func &a, const Func &b, const Expr &rows, const Expr &columns,
              const Expr &depth, const Summation &summation = {});

namespace intrinsic {
// Of (is_needed, next, last): `next`, or where it is not needed either of the two.
inline const std::string if_needed = "frit_if_needed";
}  // namespace intrinsic

}  // namespace frit
