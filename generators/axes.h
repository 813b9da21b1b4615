#pragma once

#include <Halide.h>

#include <vector>

// A generator names a tensor's axes innermost first, as Halide does, and leaves the outer ones to
// `_`. The names that it gives its Funcs are their roles, by which schedules find them.

namespace frit {

using Halide::_;
using Halide::Expr;
using Halide::Func;
using Halide::RDom;
using Halide::RVar;
using Halide::Var;

// `inner`, then the `outer` axes that `_` stands for. For a definition whose right side has no `_`
// to count them from.
inline std::vector<Var> over(std::vector<Var> inner, int outer) {
  for (int axis = 0; axis < outer; ++axis) {
    inner.push_back(Var::implicit(axis));
  }
  return inner;
}

// An index that a tile may push past its axis: it then repeats the last element, and the result is
// discarded. This is what lets a schedule round its tiles up.
inline Expr within(const Expr &index, const Expr &extent) {
  return Halide::min(index, extent - 1);
}

}  // namespace frit
