#pragma once

#include <optional>
#include <vector>

#include "ir/dim.h"

namespace frit {

// One index expression an axis of the tensor that is read.
using Indices = std::vector<Dim>;

bool has_axes(const Dim &dim);
bool varies_along(const Indices &indices, int axis);

// [$0, $1, ...] over `shape`. An axis of extent 1 is the constant 0.
Indices axes_of(const Shape &shape);
// The row-major position of `indices` in `shape`, and its inverse.
Dim flatten(const Indices &indices, const Shape &shape);
Indices unflatten(const Dim &position, const Shape &shape);
// Each of `outer` with its `$k` replaced by `inner[k]`.
Indices substitute(const Indices &outer, const Indices &inner);

// The order of axes that undoes a transpose by `order`.
std::vector<int> inverse_of(const std::vector<int> &order);

// Loops that visit each element of some tensor once, in row-major order: `indices` gives the
// element in terms of the axes of `extents`.
struct Loops {
  Shape extents;
  Indices indices;
};

// Two loops: one over the last axis of `shape`, and one over all the others.
Loops as_matrix(const Shape &shape);

// The loops over `shape`, with axes split so that `expressions` over it divide as few as may be.
Loops factor_axes(const Shape &shape, const std::vector<Dim> &expressions);

// The `strides` for which `position` is the sum of `strides[k] * $k`, if there are such.
std::optional<Shape> strides_of(const Dim &position, const Shape &shape);

// For a view of `shape` that reads `indices` of `source`, each element exactly once: which of the
// view's elements each source element is, over the source's axes. Nothing for any other view.
std::optional<Indices> invert(const Indices &indices, const Shape &shape, const Shape &source);

// Whether such a view leaves every element at its place in memory.
bool keeps_layout(const Indices &indices, const Shape &shape, const Shape &source);

}  // namespace frit
