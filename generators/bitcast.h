#pragma once

#include "generators/arithmetic.h"

namespace frit {

// The op `bitcast`, between values as they are computed. A narrow float that was only just loaded
// gives its bits as they lay in memory, since widening may change those of a NaN.
inline Expr bitcast(const Expr &value, ElementType from, ElementType to) {
  const auto *call = value.as<Halide::Internal::Call>();
  const bool is_widened = call != nullptr && call->name == intrinsic::widen(from);
  const Expr stored = is_widened ? call->args[0] : to_memory(value, from);
  return from_memory(Halide::reinterpret(memory_type(to), stored), to);
}

}  // namespace frit
