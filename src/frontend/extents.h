#pragma once

#include <vector>

#include "ir/dim.h"

// Arithmetic on extents that the layers and the importers share.

namespace frit {

// 1 where `left < right`, and 0 elsewhere. It lets an extent depend on a sign that is not known.
Dim one_if_less(const Dim &left, const Dim &right);
Dim one_if_equal(const Dim &left, const Dim &right);

// As NumPy does. Two symbolic extents must be provably equal.
Shape broadcast_shapes(const Shape &left, const Shape &right);

// The extents from `begin` up to `end`.
Shape subshape(const Shape &shape, int begin, int end);
Shape joined(const std::vector<Shape> &shapes);

}  // namespace frit
