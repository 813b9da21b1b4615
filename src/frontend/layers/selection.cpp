#include "frontend/control_flow.h"
#include "frontend/data_sizes.h"
#include "frontend/extents.h"
#include "frontend/layers.h"

namespace frit {
namespace {

Array counting(Builder &builder, const Dim &length) {
  return builder.iota({length}, Dim::axis(0, length));
}

Array as_flags(const Array &mask) {
  return reshape(cast(mask, ElementType::boolean), {element_count(mask.shape())});
}

// Of a permutation.
Array inverted(const Array &order) {
  const Array places = counting(order.builder(), order.extent(0));
  return scatter(places, order, places, 0);
}

Array sorting_order(const Array &keys) {
  return arg_top(keys, 0, keys.extent(0), Order::ascending);
}

// Each sort keeps the order of the one before, so the first column is sorted last.
Array lexicographic_order(const Array &rows) {
  const Array columns = transpose(rows, {1, 0});
  const auto sort_by_column = [&](const Dim &step, const Arrays &carried) -> StepResults {
    const Array keys = take(at_step(columns, columns.extent(0) - 1 - step), carried[0], 0);
    return {{take(carried[0], sorting_order(keys), 0)}};
  };
  Builder &builder = rows.builder();
  return loop(builder, {counting(builder, rows.extent(0))}, rows.extent(1), sort_by_column)[0];
}

}  // namespace

Array true_first(const Array &mask) {
  const Array flags = as_flags(mask);
  const Dim total = flags.extent(0);
  const Array before = scan(Op::add, cast(flags, ElementType::i32), 0) - 1;
  // The others fill the end, from the back.
  const Array back = mask.builder().iota({total}, total - Dim::axis(0, total));
  return inverted(select(flags, before, cast(back, ElementType::i32) + before));
}

Array true_positions(const Array &mask) {
  const Array flags = as_flags(mask);
  const Dim count = size_from(reduce(Op::add, cast(flags, ElementType::i32), {0}), flags.extent(0));
  return reindex(true_first(flags), {count},
                 {max(min(Dim::axis(0, count), flags.extent(0) - 1), 0)});
}

Array coordinates_of(const Array &positions, const Shape &shape) {
  Builder &builder = positions.builder();
  const auto narrow = [&](const Dim &size) {
    return cast(builder.iota({}, size), ElementType::i32);
  };
  const Array column = cast(reshape(positions, {positions.extent(0), 1}), ElementType::i32);
  const int rank = static_cast<int>(shape.size());
  Arrays columns;
  for (int axis = 0; axis < rank; ++axis) {
    const Array quotient = column / narrow(element_count(subshape(shape, axis + 1, rank)));
    columns.push_back(axis == 0 ? quotient : binary(Op::remainder, quotient, narrow(shape[axis])));
  }
  return rank == 0 ? builder.filled(ElementType::i64, {positions.extent(0), 0}, 0)
                   : cast(concat(columns, 1), ElementType::i64);
}

Unique unique(const Array &x, int64_t axis, UniqueOrder order) {
  Builder &builder = x.builder();
  const Dim length = x.extent(axis);
  const Array parts = move_axis(x, axis, 0);
  const Array rows = reshape(parts, {length, element_count(subshape(parts.shape(), 1, x.rank()))});
  const Array places =
      order == UniqueOrder::consecutive ? counting(builder, length) : lexicographic_order(rows);

  const Array sorted = take(rows, places, 0);
  const Indices axes = axes_of(rows.shape());
  const Array previous = reindex(sorted, rows.shape(), {max(axes[0] - 1, 0), axes[1]});
  const Array is_new =
      equal(counting(builder, length), 0) | reduce(Op::maximum, ~equal(sorted, previous), {1});
  const Array starts = true_positions(is_new);
  Array first = take(places, starts, 0);
  Array counts = pad(starts, {-1}, {1}, builder.iota({}, length)) - starts;
  Array inverse = take(scan(Op::add, cast(is_new, ElementType::i64), 0) - 1, inverted(places), 0);
  if (order == UniqueOrder::as_found) {
    const Array found = sorting_order(first);
    first = take(first, found, 0);
    counts = take(counts, found, 0);
    inverse = take(inverted(found), inverse, 0);
  }
  return {take(x, first, axis), first, inverse, counts};
}

}  // namespace frit
