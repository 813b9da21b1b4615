#include <algorithm>
#include <limits>

#include "frontend/control_flow.h"
#include "frontend/data_sizes.h"
#include "frontend/extents.h"
#include "frontend/layers.h"
#include "frontend/value_bounds.h"
#include "ir/limits.h"

namespace frit {
namespace {

// Whether each of the `later` boxes overlaps each of the `earlier`: [batch, classes, later,
// earlier]. Boxes are [batch, classes, 5, count]: their sides, and then their areas.
Array overlaps(const Array &later, const Array &earlier, const Array &threshold) {
  const auto one = [&](int64_t side) { return move_axis(slice(later, 2, side, 1), 2, 3); };
  const auto other = [&](int64_t side) { return slice(earlier, 2, side, 1); };
  // These leave a NaN to the areas, and so take one instruction each.
  const auto least = [](const Array &x, const Array &y) { return select(less(x, y), x, y); };
  const auto most = [](const Array &x, const Array &y) { return select(less(y, x), x, y); };
  const auto shared = [&](int64_t axis) {
    const Array length = least(one(axis + 2), other(axis + 2)) - most(one(axis), other(axis));
    return select(less(0, length), length, 0);
  };
  const Array intersection = shared(0) * shared(1);
  return less(threshold, intersection / (one(4) + other(4) - intersection));
}

Array any_of_row(const Array &flags) {
  return less(0, reduce(Op::maximum, cast(flags, ElementType::i32), {-1}));
}

Array as_row(const Array &flags) {
  return reshape(flags, {flags.extent(0), flags.extent(1), 1, flags.extent(2)});
}

Array greatest_of(const Array &counts) {
  return maximum(reduce(Op::maximum, reshape(counts, {element_count(counts.shape())}), {0}), 0);
}

// Of boxes in the order of their scores, the first `counts` of each class. A block of them at a
// time meets those that were kept before, which lie side by side, and then itself.
Array kept_boxes(const Array &boxes, const Array &counts, const Array &threshold,
                 const std::optional<Array> &most) {
  Builder &builder = counts.builder();
  const Dim count = boxes.extent(3);
  const Dim block = std::clamp<int64_t>(count.range().max, 1, 256);
  // Those that come after the last that is wanted matter to none that is.
  const Array limit = most ? maximum(*most, 0) : builder.iota({}, count);
  const int64_t most_rivals = value_bounds(builder.graph(), limit.value()).max;
  const auto settle_block = [&](const Dim &step, const Arrays &carried) -> StepResults {
    const Array &winners = carried[0];
    const Array &totals = carried[1];
    const Array places = builder.iota({block}, step * block + Dim::axis(0, block));
    const Array own = take(boxes, minimum(places, builder.iota({}, max(count - 1, 0))), 3);
    const Dim before =
        min(min(step * block, count), std::min(most_rivals, limits::tensor_elements));
    const Dim rivals = hint_from(minimum(greatest_of(totals), builder.iota({}, before)), before);
    const Array is_beaten =
        any_of_row(overlaps(own, slice(winners, 3, 0, min(rivals, before)), threshold));
    const Array kept = builder.add(
        Op::suppress, {less(places, counts) & ~is_beaten, overlaps(own, own, threshold)});

    // The others go to a spare place.
    const Array ends = totals + scan(Op::add, cast(kept, ElementType::i64), 2);
    const Array slots = as_row(select(kept, ends - 1, builder.iota({}, count)));
    const Array next = slice(ends, 2, block - 1, 1);
    return {
        .carried = {scatter(winners, broadcast(slots, own.shape()), own, 3), next},
        .rows = {kept},
        .goes_on = most ? hint_from(greatest_of(cast(less(next, *most), ElementType::i32)), 1) : 1};
  };
  const Shape room = joined({subshape(boxes.shape(), 0, 3), {count + 1}});
  const Arrays initial = {
      builder.filled(boxes.type(), room, std::numeric_limits<double>::quiet_NaN()),
      builder.filled(ElementType::i64, counts.shape(), 0)};
  const Array rows = loop(builder, initial, ceil_divide(count, block), settle_block).back();
  const Dim settled = rows.extent(0) * block;
  const Array front = reshape(move_axis(rows, 0, 2), {room[0], room[1], settled});
  const Array kept = slice(pad(front, {0, 0, 0}, {0, 0, max(count - settled, 0)}, 0), 2, 0, count);
  return most ? kept & less_equal(scan(Op::add, cast(kept, ElementType::i32), 2), *most) : kept;
}

// The elements that the samples along one side of each box read: [boxes, cells, samples, 2].
struct Taps {
  Array index;
  Array weight;
  Array is_inside;
  Array is_sample;  // and not one of those that only a larger box has
  Array samples;    // [boxes, 1, 1, 1]
};

Taps taps_along(const Array &boxes, int axis, const Dim &extent, const RoiPooling &pooling) {
  Builder &builder = boxes.builder();
  const auto corner = [&](int64_t column) {
    const Array place =
        take(boxes, Dim(column), 1) * pooling.scale - (pooling.is_aligned ? 0.5 : 0);
    return reshape(place, {boxes.extent(0), 1, 1, 1});
  };
  const auto counting = [&](const Shape &shape) {
    return cast(builder.iota(shape, axes_of(shape)[0]), boxes.type());
  };
  const Array start = corner(axis);
  const Array length = corner(axis + 2) - start;
  const int64_t cells = axis == 0 ? pooling.width : pooling.height;
  const Array cell =
      (pooling.is_aligned ? length : maximum(length, 1)) / static_cast<double>(cells);
  Array samples = builder.filled(boxes.type(), cell.shape(), static_cast<double>(pooling.samples));
  Dim most = pooling.samples;
  if (pooling.samples <= 0) {
    samples = maximum(unary(Op::ceil, cell), 0);
    const Array counts = cast(reshape(samples, {boxes.extent(0)}), ElementType::i32);
    most = size_from(maximum(reduce(Op::maximum, counts, {0}), 1));
  }

  const Array sample = counting({most, 1});
  const Array place = start + counting({cells, 1, 1}) * cell + (sample + 0.5) * cell / samples;
  const Array last = cast(builder.iota({}, extent - 1), boxes.type());
  const Array is_sample = less(sample, samples);
  const Array is_inside = less_equal(-1, place) & less_equal(place, last + 1) & is_sample;
  const Array within = select(is_inside, minimum(maximum(place, 0), last), 0);
  const Array low = unary(Op::floor, within);
  const Array is_high = equal(counting({2}), 1);
  return {cast(select(is_high, minimum(low + 1, last), low), ElementType::i32),
          select(is_high, within - low, 1 - (within - low)), is_inside, is_sample, samples};
}

}  // namespace

Array suppress_overlaps(const Array &boxes, const Array &scores, const Array &threshold,
                        const std::optional<Array> &candidates, const std::optional<Array> &most) {
  Builder &builder = boxes.builder();
  if (boxes.rank() != 3 || scores.rank() != 3 || boxes.extent(2) != 4 ||
      !take_as_equal(builder, boxes.extent(0), scores.extent(0)) ||
      !take_as_equal(builder, boxes.extent(1), scores.extent(2))) {
    fail("it needs boxes [batch, count, 4] and scores [batch, classes, count], not {} and {}",
         boxes.text(), scores.text());
  }
  const Dim total = scores.extent(2);
  const Shape classes = {scores.extent(0), scores.extent(1), 1};
  Array counts = builder.iota(classes, total);
  Dim count = total;
  Array keys = scores;
  if (candidates) {
    counts = reduce(Op::add, *candidates, {2}, true);
    count = min(size_from(greatest_of(counts), total), total);
    keys = select(*candidates, scores, -std::numeric_limits<double>::infinity());
  }
  const Array order = arg_top(keys, 2, count, Order::descending);

  const Array corners = fitted(widened(boxes), {scores.extent(0), total, 4});
  Arrays sides;
  for (int64_t side = 0; side < 4; ++side) {
    const Array column = reshape(take(corners, Dim(side), 2), {scores.extent(0), 1, total});
    sides.push_back(as_row(gather(broadcast(column, scores.shape()), order, 2)));
  }
  sides.push_back((sides[2] - sides[0]) * (sides[3] - sides[1]));
  const Array kept = kept_boxes(concat(sides, 2), counts, threshold, most);

  const Array positions = true_positions(kept);
  const Array chosen = take(reshape(order, {element_count(order.shape())}), positions, 0);
  return concat({slice(coordinates_of(positions, kept.shape()), 1, 0, 2),
                 reshape(chosen, {positions.extent(0), 1})},
                1);
}

Array roi_align(const Array &x, const Array &boxes, const Array &images,
                const RoiPooling &pooling) {
  if (x.rank() != 4 || boxes.rank() != 2 || boxes.extent(1) != 4 || pooling.height < 1 ||
      pooling.width < 1) {
    fail("it cannot pool {} by {} cells of {} in the boxes {}", pooling.height, pooling.width,
         x.text(), boxes.text());
  }
  Builder &builder = x.builder();
  const Dim count = boxes.extent(0);
  const Taps down = taps_along(widened(boxes), 1, x.extent(2), pooling);
  const Taps across = taps_along(widened(boxes), 0, x.extent(3), pooling);
  // As [boxes, cells down, cells across, taps down, taps across].
  const auto spread = [&](const Taps &taps, const Array &values) {
    const Array all = broadcast(values, taps.index.shape());
    const Dim cells = all.extent(1);
    const Dim reads = all.extent(2) * 2;
    return reshape(
        all, &taps == &down ? Shape{count, cells, 1, reads, 1} : Shape{count, 1, cells, 1, reads});
  };
  const auto narrow = [&](const Dim &size) {
    return cast(builder.iota({}, size), ElementType::i32);
  };
  const Array image = reshape(counted_from_start(images, x.extent(0)), {count, 1, 1, 1, 1});
  const Array places =
      (cast(image, ElementType::i32) * narrow(x.extent(2)) + spread(down, down.index)) *
          narrow(x.extent(3)) +
      spread(across, across.index);
  const Shape shape = {count, pooling.height, pooling.width, places.extent(3) * places.extent(4),
                       1};
  const auto of_both = [&](Op op, const Array Taps::*part) {
    return reshape(binary(op, spread(down, down.*part), spread(across, across.*part)), shape);
  };

  const Array pixels =
      reshape(move_axis(widened(x), 1, 3), {x.extent(0) * x.extent(2) * x.extent(3), x.extent(1)});
  const Array read = take(pixels, reshape(places, subshape(shape, 0, 4)), 0);
  const Array terms = select(of_both(Op::bit_and, &Taps::is_inside),
                             read * of_both(Op::multiply, &Taps::weight), 0);
  const Array samples = down.samples * across.samples;
  const Array pooled = pooling.takes_maximum
                           ? select(equal(samples, 0), 0,
                                    reduce(Op::maximum,
                                           select(of_both(Op::bit_and, &Taps::is_sample), terms,
                                                  -std::numeric_limits<double>::infinity()),
                                           {3}))
                           : reduce(Op::add, terms, {3}) / maximum(samples, 1);
  return cast(move_axis(pooled, 3, 1), x.type());
}

}  // namespace frit
