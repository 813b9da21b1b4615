#pragma once

#include "generators/strict.h"

namespace frit {

// A signed integer of 32 or 64 bits that is ordered as `x` is, with NaN last and -0 equal to 0.
inline Expr key_of(const Expr &x) {
  const Halide::Type type = Halide::Int(std::max(x.type().bits(), 32));
  if (x.type().is_float()) {
    const auto as_integer = [&](const Expr &real) { return Halide::reinterpret(type, real); };
    const Expr size = as_integer(x) & type.max();
    return select(size > as_integer(x.type().max()), type.max(), as_integer(x) < 0, -size, size);
  }
  const bool needs_top_bit = x.type().is_uint() && x.type().bits() == type.bits();
  return needs_top_bit ? Halide::reinterpret(type, x) ^ type.min() : Halide::cast(type, x);
}

}  // namespace frit
