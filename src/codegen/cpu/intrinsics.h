#pragma once

#include <Halide.h>

namespace frit {

// Replaces the calls that generators make with vector code. This comes after lowering, which is
// quicker over a call than over its polynomial, and would rearrange the polynomial.
Halide::Internal::Stmt expand_intrinsics(const Halide::Internal::Stmt &statement);

constexpr int cache_line_bytes = 64;

// A pointer to an element of a buffer.
Halide::Expr address_of(const std::string &buffer, Halide::Type type, const Halide::Expr &index);
// Asks for the line of the cache that holds one.
Halide::Expr prefetch(const std::string &buffer, Halide::Type type, const Halide::Expr &index);

}  // namespace frit
