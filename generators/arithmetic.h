#pragma once

#include <Halide.h>

#include <string>
#include <vector>

#include "generators/axes.h"
#include "ir/op.h"
#include "schema/types.h"

// The arithmetic of one element. Halide's own float operators are fast-math, and its signed ones
// may not overflow; these keep NaN and infinities, and wrap.

namespace frit {

// Narrow floats are computed as float32, and stored as their bits. A boolean is stored as a byte.
Halide::Type computed_type(ElementType type);
Halide::Type memory_type(ElementType type);
Expr from_memory(const Expr &bits, ElementType type);
Expr to_memory(const Expr &value, ElementType type);

// A map op of the table. `type` is that of its result.
Expr apply(Op op, ElementType type, const std::vector<Expr> &operands);
// The same, where the operands' own type says enough.
Expr apply(Op op, const std::vector<Expr> &operands);

// The value that `combine` leaves others unchanged by.
Expr identity_of(Op combine, Halide::Type type);

// `sum + left * right`, for floats as one fused instruction. That needs fast-math, under which the
// compiler takes the result to be finite and drops later checks for NaN: read it through a barrier.
Expr multiply_add(const Expr &sum, const Expr &left, const Expr &right);
// The same value, of which the compiler can assume nothing.
Expr optimization_barrier(const Expr &value);

// An index into `extent` elements that comes from data, with negative ones counted from the end.
// One out of range is reported as the call's fault, and clamped.
Expr checked_index(const Expr &index, const Expr &extent);

// Calls that each back end defines for itself, beside the C library's `expf` and its kin.
namespace intrinsic {
inline const std::string settle = "frit_settle";
// Its operand. As the condition of a loop's body, it promises to stay false once it is.
inline const std::string goes_on = "frit_goes_on";
inline const std::string check = "frit_check";
inline const std::string integer_power = "frit_integer_power";
// From the bits of a narrow float to float32, and back.
inline std::string widen(ElementType type) {
  return "frit_widen_" + std::string(name_of(type));
}
inline std::string narrow(ElementType type) {
  return "frit_narrow_" + std::string(name_of(type));
}
}  // namespace intrinsic

}  // namespace frit
