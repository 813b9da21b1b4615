#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace frit {

// What attention makes of each scaled dot product, in place of only adding its mask. It is the
// optional attribute `score`, as in "tanh, multiply 30, fill -inf".
struct ScoreFunction {
  // A map of the score alone, or of the score and then a constant.
  struct Step {
    Op op = Op::copy;
    std::optional<double> constant;
  };

  std::vector<Step> steps;  // the mask is added after these
  // Where the mask has this value, so has the score, whatever the product is.
  std::optional<double> fill;

  static bool is_step(Op op);
  static ScoreFunction parse(const std::string &text);
  static ScoreFunction of(const Node &attention);
  std::string text() const;
};

}  // namespace frit
