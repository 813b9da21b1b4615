#pragma once

#include <Halide.h>

#include <map>
#include <string>
#include <vector>

#include "generators/axes.h"
#include "ir/graph.h"

namespace frit {

// A kernel's symbols as parameters of its pipeline, and Dims as expressions of them.
class Symbols {
 public:
  explicit Symbols(const Graph &kernel);

  // In the order of the kernel's symbols.
  std::vector<Halide::Param<int>> parameters() const;

  // `axes` are those that the Dim names, outermost first.
  Expr expression(const Dim &dim, const std::vector<Expr> &axes = {},
                  Halide::Type type = Halide::Int(32)) const;
  // Innermost first, as generators take them.
  std::vector<Expr> reversed(const Shape &dims) const;

  // The inverse of `expression`. Throws for an expression that a Dim cannot be.
  Dim dim(const Expr &expression) const;

 private:
  Expr expression(const Atom &atom, const std::vector<Expr> &axes, Halide::Type type) const;

  std::map<std::string, Halide::Param<int>> parameters_;
  std::map<std::string, Dim> symbols_;  // by their parameters' names
};

}  // namespace frit
