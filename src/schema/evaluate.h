#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "schema/program.h"

namespace frit::runtime {

// The value of each of a sequence's expressions.
using Values = std::vector<int64_t>;

inline int64_t floor_quotient(int64_t dividend, int64_t divisor) {
  return divisor <= 0 ? 0 : dividend / divisor - (dividend % divisor < 0 ? 1 : 0);
}

// `extent_of` takes an input and an axis. A symbol that `bound` lacks is 0. Returns false if a step
// overflowed, and then some values mean nothing.
template <typename ExtentOf>
bool evaluate_steps(const std::vector<Step> &steps, const ExtentOf &extent_of,
                    std::span<const int64_t> bound, Values &values) {
  values.resize(steps.size());
  int64_t *next = values.data();
  bool overflowed = false;
  for (const Step &step : steps) {
    int64_t value = 0;
    switch (step.kind) {
      case Step::Kind::constant:
        value = step.left;
        break;
      case Step::Kind::extent:
        value = extent_of(step.left, step.right);
        break;
      case Step::Kind::bound:
        value = std::cmp_less(step.left, bound.size()) ? bound[step.left] : 0;
        break;
      case Step::Kind::add:
        overflowed |= __builtin_add_overflow(values[step.left], values[step.right], &value);
        break;
      case Step::Kind::multiply:
        overflowed |= __builtin_mul_overflow(values[step.left], values[step.right], &value);
        break;
      case Step::Kind::quotient:
        value = floor_quotient(values[step.left], values[step.right]);
        break;
      case Step::Kind::minimum:
        value = std::min(values[step.left], values[step.right]);
        break;
      case Step::Kind::maximum:
        value = std::max(values[step.left], values[step.right]);
        break;
    }
    *next++ = value;
  }
  return !overflowed;
}

}  // namespace frit::runtime
