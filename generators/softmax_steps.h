#pragma once

#include <cmath>
#include <string>

#include "generators/arithmetic.h"
#include "generators/strict.h"

namespace frit {

// The steps of attention's softmax that its attribute `masked_rows` changes.
//
// With "guarded", a row whose softmax is NaN has weights of 0. A NaN score counts as +inf, and
// under a peak of +inf every weight is 0. So the row still meets the values, and passes on their
// NaN.
class SoftmaxSteps {
 public:
  explicit SoftmaxSteps(const std::string &masked_rows)
      : is_guarded_(masked_rows == "guarded"), gives_nan_(masked_rows == "nan") {}

  Expr score(const Expr &raw) const { return is_guarded_ ? strict::lesser(raw, HUGE_VALF) : raw; }

  Expr weight(const Expr &score, const Expr &peak) const {
    const Expr power = frit::apply(Op::exp, {strict::subtract(score, peak)});
    return is_guarded_ ? strict::greater(power, 0.0F) : power;
  }

  // What a row's sums are multiplied by.
  Expr share(const Expr &total, const Expr &key_count) const {
    const Expr is_zero = gives_nan_ ? key_count == 0 : strict::equal(total, 0.0F);
    return Halide::select(is_zero, 0.0F, strict::divide(1.0F, total));
  }

 private:
  bool is_guarded_;
  bool gives_nan_;
};

}  // namespace frit
