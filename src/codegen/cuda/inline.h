#pragma once

#include <Halide.h>

#include <map>
#include <string>

#include "generators/axes.h"

namespace frit {

// What a template supplies in place of a Func, by the Func's name.
using Holes = std::map<std::string, Expr>;

// `call` as one expression of loads, with every Func that it reaches inlined, but for the holes.
// Its shared parts are shared nodes: bind them before any pass that walks it as a tree.
Expr inline_funcs(const Expr &call, const Holes &holes = {});

}  // namespace frit
