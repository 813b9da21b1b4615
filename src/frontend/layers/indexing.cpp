#include <string>

#include "frontend/data_sizes.h"
#include "frontend/extents.h"
#include "frontend/layers.h"

namespace frit {
namespace {

Shape padded_shape(const Array &x, const Shape &before, const Shape &after) {
  Shape shape = x.shape();
  if (before.size() != shape.size() || after.size() != shape.size()) {
    fail("cannot pad {} by {} and {}, which need one entry an axis", x.text(), text_of(before),
         text_of(after));
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim extent = before[axis] + shape[axis] + after[axis];
    if (extent.range().max < 0) {
      fail("padding by {} and {} removes more than {} has", text_of(before), text_of(after),
           x.text());
    }
    shape[axis] = max(extent, 0);
  }
  return shape;
}

Shape positive_parts(Shape amounts) {
  for (Dim &amount : amounts) {
    amount = max(amount, 0);
  }
  return amounts;
}

Array scalar_for(const Array &x, const Operand &value) {
  if (const auto *array = std::get_if<Array>(&value)) {
    return reshape(cast(*array, x.type()), {});
  }
  const auto *integer = std::get_if<int>(&value);
  return x.builder().filled(x.type(), {}, integer != nullptr ? *integer : std::get<double>(value));
}

// Brings an index that may lie outside [0, extent) inside.
Dim folded_index(const Dim &index, const Dim &extent, PadMode mode) {
  if (mode == PadMode::edge) {
    return max(min(index, extent - 1), 0);
  }
  const Dim period = max(mode == PadMode::wrap ? extent : 2 * extent - 2, 1);
  const Dim phase = index % period;
  return mode == PadMode::wrap ? phase : min(phase, period - phase);
}

Array as_indices(const Array &indices) {
  if (!is_integer(indices.type())) {
    fail("indices must be integers, but are {}", indices.text());
  }
  return indices.type() == ElementType::i32 ? indices : cast(indices, ElementType::i64);
}

// The part of the indices that surely lies within `x`. A call fails unless that is all of them.
Array within_but_for_axis(const Array &x, const Array &indices, int axis) {
  bool fits = indices.rank() == x.rank();
  Shape shape = indices.shape();
  for (int other = 0; fits && other < x.rank(); ++other) {
    if (other != axis && !always_at_most(shape[other], x.extent(other))) {
      fits = take_at_most(x.builder(), shape[other], x.extent(other));
      shape[other] = min(shape[other], x.extent(other));
    }
  }
  if (!fits) {
    fail("indices {} must have the rank of {}, and be no larger but for axis {}", indices.text(),
         x.text(), axis);
  }
  return reindex(indices, shape, axes_of(shape));
}

// An array as [batch, places, rest], and some points in it as indices of the places.
struct FlatPoints {
  Array x;
  Array indices;
  Shape picked;  // the shape of the parts that the points pick, before they were flattened
};

FlatPoints flatten_points(const Array &x, const Array &points, int64_t batch_rank) {
  const Shape shape = x.shape();
  const std::optional<int64_t> depth = points.extent(-1).constant();
  if (batch_rank < 0 || batch_rank >= points.rank() || !depth || *depth > x.rank() - batch_rank) {
    fail("points {} do not index {} after {} batch axes", points.text(), x.text(), batch_rank);
  }
  const int first = static_cast<int>(batch_rank);
  const int last = first + static_cast<int>(*depth);
  const Shape batch = subshape(shape, 0, first);
  const Shape counts = subshape(points.shape(), first, points.rank() - 1);
  const Shape rest = subshape(shape, last, x.rank());
  if (batch != subshape(points.shape(), 0, first)) {
    fail("points {} and {} differ in their {} batch axes", points.text(), x.text(), batch_rank);
  }

  Builder &builder = x.builder();
  Array places = builder.filled(ElementType::i64, joined({batch, counts}), 0);
  for (int axis = first; axis < last; ++axis) {
    // A look-up of each axis's offset checks that index's range, which the sum would hide.
    const Dim stride = element_count(subshape(shape, axis + 1, last));
    const Array offsets = builder.iota({shape[axis]}, axes_of({shape[axis]})[0] * stride);
    places = places + take(offsets, take(points, Dim(axis - first), -1), 0);
  }
  const Dim batches = element_count(batch);
  const Dim count = element_count(counts);
  return {reshape(x, {batches, element_count(subshape(shape, first, last)), element_count(rest)}),
          broadcast(reshape(places, {batches, count, 1}), {batches, count, element_count(rest)}),
          joined({batch, counts, rest})};
}

}  // namespace

Array pad(const Array &x, const Shape &before, const Shape &after, const Operand &value) {
  const Shape shape = padded_shape(x, before, after);
  const Shape added_before = positive_parts(before);
  const Shape added_after = positive_parts(after);
  Array result = x;
  if (padded_shape(x, added_before, added_after) != x.shape()) {
    result = x.builder().add(Op::pad, {x, scalar_for(x, value)},
                             {{"before", added_before}, {"after", added_after}});
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    result = slice(result, axis, max(-before[axis], 0), shape[axis]);
  }
  return result;
}

Array pad(const Array &x, const Shape &before, const Shape &after, PadMode mode) {
  const Shape shape = padded_shape(x, before, after);
  Indices indices = axes_of(shape);
  for (int axis = 0; axis < x.rank(); ++axis) {
    // Elements are removed first, so what is repeated comes from those that stay.
    const Dim removed = max(-before[axis], 0);
    const Dim kept = x.extent(axis) - removed - max(-after[axis], 0);
    if (before[axis].range().max > 0 || after[axis].range().max > 0) {
      if (!take_at_most(x.builder(), 1, kept)) {
        fail("axis {} of {} can be empty, and then has no element to pad with", axis, x.text());
      }
      indices[axis] = folded_index(indices[axis] - max(before[axis], 0), kept, mode);
    }
    indices[axis] = indices[axis] + removed;
  }
  return reindex(x, shape, indices);
}

Array take(const Array &x, const Array &indices, int64_t axis) {
  const int position = x.axis(axis);
  const Shape outer = subshape(x.shape(), 0, position);
  const Shape inner = subshape(x.shape(), position + 1, x.rank());
  const Shape count = {element_count(indices.shape())};
  const Array column = reshape(as_indices(indices), joined({count, Shape(inner.size(), 1)}));
  const Array taken = gather(x, broadcast(column, joined({outer, count, inner})), position);
  return reshape(taken, joined({outer, indices.shape(), inner}));
}

Array take(const Array &x, const Dim &index, int64_t axis) {
  const int position = x.axis(axis);
  const Dim from_start = index.range().max < 0 ? index + x.extent(position) : index;
  if (!always_at_most(0, from_start) || !always_at_most(from_start, x.extent(position) - 1)) {
    const Array scalar =
        index.constant()
            ? x.builder().constant(Tensor::of_integers(ElementType::i64, {}, {index.range().min}))
            : x.builder().iota({}, index);
    return take(x, scalar, position);
  }
  Shape shape = x.shape();
  shape.erase(shape.begin() + position);
  Indices indices = axes_of(shape);
  indices.insert(indices.begin() + position, from_start);
  return reindex(x, shape, indices);
}

Array gather(const Array &x, const Array &indices, int64_t axis) {
  const int position = x.axis(axis);
  const Array inside = within_but_for_axis(x, indices, position);
  Shape corner = inside.shape();
  corner[position] = x.extent(position);
  const Array gathered =
      x.builder().add(Op::gather, {reindex(x, corner, axes_of(corner)), as_indices(inside)},
                      {{"axis", Dim(position)}});
  return fitted(gathered, indices.shape());
}

Array scatter(const Array &x, const Array &indices, const Array &updates, int64_t axis,
              std::optional<Op> combine) {
  const int position = x.axis(axis);
  const Array inside = within_but_for_axis(x, indices, position);
  for (int other = 0; other < x.rank(); ++other) {
    const Dim reached = inside.extent(other);
    if (other != position && reached != x.extent(other)) {
      const Array written = scatter(slice(x, other, 0, reached), inside, updates, axis, combine);
      return concat({written, slice(x, other, reached, x.extent(other) - reached)}, other);
    }
  }
  if (combine && x.type() == ElementType::boolean) {
    const bool is_any = combine == Op::add || combine == Op::maximum;
    return cast(scatter(cast(x, ElementType::u8), inside, updates, axis,
                        is_any ? Op::maximum : Op::minimum),
                ElementType::boolean);
  }
  return x.builder().add(
      Op::scatter, {x, as_indices(inside), cast(fitted(updates, inside.shape()), x.type())},
      {{"axis", Dim(position)}, {"combine", std::string(combine ? name_of(*combine) : "replace")}});
}

Array counted_from_start(const Array &indices, const Dim &extent) {
  const Array end = indices.builder().iota({}, extent);
  const Array is_inside = less_equal(0, indices) & less(indices, end);
  return check(select(is_inside, indices, end), is_inside, Fault::index);
}

Array gather_points(const Array &x, const Array &points, int64_t batch_rank) {
  const FlatPoints flat = flatten_points(x, points, batch_rank);
  return reshape(gather(flat.x, flat.indices, 1), flat.picked);
}

Array scatter_points(const Array &x, const Array &points, const Array &updates,
                     std::optional<Op> combine) {
  const FlatPoints flat = flatten_points(x, points, 0);
  const Array values = fitted(updates, flat.picked);
  if (values.shape() != flat.picked) {
    fail("points {} in {} need updates of shape {}, not {}", points.text(), x.text(),
         text_of(flat.picked), values.text());
  }
  const Array rows = reshape(values, flat.indices.shape());
  return reshape(scatter(flat.x, flat.indices, rows, 1, combine), x.shape());
}

}  // namespace frit
