#pragma once

#include <Halide.h>

#include <string>
#include <vector>

#include "generators/axes.h"

namespace frit {

// An epilogue's loads that need not wait for its sums, so that a template can issue them early.
class Extras : private Halide::Internal::IRGraphMutator {
 public:
  // `index` is where an element lies among the extras of its piece.
  explicit Extras(Expr index) : index_(std::move(index)) {}

  // `value`, reading the buffer `name_of(k)` in place of each such load.
  Expr take_from(const Expr &value) {
    return mutate(Halide::Internal::substitute_in_all_lets(value));
  }

  const std::vector<Expr> &loads() const { return loads_; }
  static std::string name_of(size_t position);

 private:
  using IRGraphMutator::visit;
  Expr visit(const Halide::Internal::Load *op) override;
  Expr visit(const Halide::Internal::Call *op) override;

  Expr index_;
  std::vector<Expr> loads_;
};

}  // namespace frit
