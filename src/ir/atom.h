#pragma once

#include "ir/dim.h"

// What the files that implement Dim share.

namespace frit {

// The quotient, minimum or maximum of two expressions, as one atom and not simplified.
Dim binary_atom(Atom::Kind kind, const Dim &left, const Dim &right);

int64_t floor_quotient(int64_t dividend, int64_t divisor);

inline Dim dim_of(Dim::Term term) {
  return Dim(std::vector<Dim::Term>{std::move(term)});
}

}  // namespace frit
