#pragma once

#include <Halide.h>

#include <optional>
#include <utility>
#include <vector>

namespace frit {

// An index as a constant and a multiple of each of its terms.
struct IndexSum {
  using Lets = Halide::Internal::Scope<IndexSum>;

  std::vector<std::pair<Halide::Expr, int64_t>> terms;
  int64_t constant = 0;

  // A variable of `lets` counts as the terms that it names.
  void add(const Halide::Expr &index, int64_t factor, const Lets &lets = Lets::empty_scope());
  // Nothing, if a factor has outgrown an index. It is a vector only if a term is.
  std::optional<Halide::Expr> expression() const;
};

IndexSum sum_of(const Halide::Expr &index,
                const IndexSum::Lets &lets = IndexSum::Lets::empty_scope());

}  // namespace frit
