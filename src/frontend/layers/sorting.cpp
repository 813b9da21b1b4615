#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "frontend/extents.h"
#include "frontend/layers.h"

namespace frit {
namespace {

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

Array sorted_prefix(const Array &rows, const Dim &count, Order order) {
  const Dim descending = order == Order::descending ? 1 : 0;
  return slice(rows.builder().add(Op::argsort, {rows}, {{"descending", descending}}), -1, 0, count);
}

// The length of a chunk for which the chunks are about as many as the elements in `count` of them.
// It is 1 where sorting the whole row costs little more, or less than the kernels would to start.
int64_t chunk_for(const Shape &rows, const Dim &count) {
  const Dim &length = rows.back();
  const int64_t expected = length.constant().value_or(std::min<int64_t>(length.range().max, 65536));
  const int64_t ratio = expected / std::max<int64_t>(count.range().max, 1);
  const int64_t longest_whole = always_at_most(1 << 20, element_count(rows)) ? 64 : 1024;
  return expected <= longest_whole || ratio < 16
             ? 1
             : static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::sqrt(ratio))));
}

// A value that no other comes after.
Array last_in_order(const Array &rows, Order order) {
  Builder &builder = rows.builder();
  if (is_float(rows.type()) && order == Order::ascending) {
    return builder.filled(rows.type(), {}, not_a_number);
  }
  const Op best = order == Order::ascending ? Op::minimum : Op::maximum;
  return reduce(best, builder.filled(rows.type(), {0}, 0), {0});
}

// Of each row, the value that comes first.
Array first_in_order(const Array &rows, Order order) {
  if (order == Order::descending) {
    return reduce(Op::maximum, rows, {-1});
  }
  if (!is_float(rows.type())) {
    return reduce(Op::minimum, rows, {-1});
  }
  const Array numbers = select(is_nan(rows), std::numeric_limits<double>::infinity(), rows);
  return select(reduce(Op::minimum, is_nan(rows), {-1}), not_a_number,
                reduce(Op::minimum, numbers, {-1}));
}

// The first `count` elements lie in the `count` chunks whose own first elements come first. So only
// those chunks are sorted, joined in the order that they had, which keeps ties stable.
Array top_by_chunks(const Array &rows, const Dim &count, Order order, int64_t chunk) {
  const Shape outer = subshape(rows.shape(), 0, rows.rank() - 1);
  const Dim chunks = ceil_divide(rows.extent(-1), chunk);
  const Shape none(outer.size(), 0);
  const Array padded =
      pad(rows, joined({none, {0}}), joined({none, {max(chunks * chunk - rows.extent(-1), 0)}}),
          last_in_order(rows, order));
  const Array whole = slice(padded, -1, 0, chunks * chunk);
  const Array leaders = first_in_order(reshape(whole, joined({outer, {chunks, chunk}})), order);

  const Dim kept = min(count, chunks);
  const Array best = sorted_prefix(leaders, kept, order);
  const Array rising = gather(best, sorted_prefix(best, kept, Order::ascending), -1);
  Builder &builder = rows.builder();
  const Array starts = reshape(rising, joined({outer, {kept, 1}})) * static_cast<int>(chunk);
  const Array places =
      reshape(starts + builder.iota({chunk}, Dim::axis(0, chunk)), joined({outer, {kept * chunk}}));
  return gather(places, sorted_prefix(gather(whole, places, -1), count, order), -1);
}

}  // namespace

Array arg_top(const Array &x, int64_t axis, const Dim &count, Order order) {
  const Dim length = x.extent(axis);
  if (count.range().max < 0 || always_at_most(length + 1, count)) {
    fail("axis {} of {} does not have {} elements", axis, x.text(), count.text());
  }
  const Array rows = move_axis(x, axis, -1);
  const int64_t chunk = chunk_for(rows.shape(), count);
  return move_axis(
      chunk == 1 ? sorted_prefix(rows, count, order) : top_by_chunks(rows, count, order, chunk), -1,
      axis);
}

}  // namespace frit
