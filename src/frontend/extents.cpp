#include "frontend/extents.h"

#include <cstddef>

#include "ir/error.h"

namespace frit {

Dim one_if_less(const Dim &left, const Dim &right) {
  // Bounds come first: they need no arithmetic, which overflows on the limits of 64 bits.
  if (left.range().max < right.range().min) {
    return 1;
  }
  if (left.range().min >= right.range().max || always_at_most(right, left)) {
    return 0;
  }
  if (always_at_most(left + 1, right)) {
    return 1;
  }
  return min(max(right - left, 0), 1);
}

Dim one_if_equal(const Dim &left, const Dim &right) {
  return 1 - one_if_less(left, right) - one_if_less(right, left);
}

Shape broadcast_shapes(const Shape &left, const Shape &right) {
  const bool left_is_longer = left.size() >= right.size();
  Shape result = left_is_longer ? left : right;
  const Shape &shorter = left_is_longer ? right : left;
  const size_t skipped = result.size() - shorter.size();
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    Dim &extent = result[skipped + axis];
    const Dim &other = shorter[axis];
    if (extent == 1) {
      extent = other;
    } else if (other != 1 && other != extent) {
      fail("shapes {} and {} do not broadcast: {} and {} {}", text_of(left), text_of(right),
           extent.text(), other.text(),
           extent.constant() && other.constant()
               ? "differ, and neither is 1"
               : "are not equal over the whole range of their dimensions");
    }
  }
  return result;
}

Shape subshape(const Shape &shape, int begin, int end) {
  return {shape.begin() + begin, shape.begin() + end};
}

Shape joined(const std::vector<Shape> &shapes) {
  Shape result;
  for (const Shape &shape : shapes) {
    result.insert(result.end(), shape.begin(), shape.end());
  }
  return result;
}

}  // namespace frit
