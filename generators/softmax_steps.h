#pragma once

#include <cmath>
#include <string>

#include "generators/arithmetic.h"
#include "generators/strict.h"
#include "ir/score_function.h"

namespace frit {

// The steps of attention's softmax that its attributes `masked_rows` and `score` change.
//
// With "guarded", a row whose softmax is NaN has weights of 0. A NaN score counts as +inf, and
// under a peak of +inf every weight is 0. So the row still meets the values, and passes on their
// NaN.
class SoftmaxSteps {
 public:
  SoftmaxSteps(const std::string &masked_rows, const std::string &score)
      : function_(ScoreFunction::parse(score)),
        is_guarded_(masked_rows == "guarded"),
        gives_nan_(masked_rows == "nan") {}

  Expr score(Expr scaled, const Expr &bias) const {
    for (const auto &[op, constant] : function_.steps) {
      scaled = constant ? frit::apply(op, {scaled, static_cast<float>(*constant)})
                        : frit::apply(op, {scaled});
    }
    Expr raw = strict::add(scaled, bias);
    if (function_.fill) {
      const Expr is_filled = strict::equal(bias, static_cast<float>(*function_.fill));
      raw = frit::apply(Op::select, {is_filled, bias, raw});
    }
    return is_guarded_ ? strict::lesser(raw, HUGE_VALF) : raw;
  }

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
  ScoreFunction function_;
  bool is_guarded_;
  bool gives_nan_;
};

}  // namespace frit
