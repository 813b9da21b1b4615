#include <limits>
#include <numeric>
#include <string>

#include "frontend/extents.h"
#include "frontend/layers.h"

namespace frit {
namespace {

// An array seen as rows: some of its axes are moved to the end, and merged.
class Rows {
 public:
  Rows(const Array &x, const Axes &axes) : shape_(x.shape()), merged_(x.rank(), false) {
    for (const int64_t axis : axes) {
      if (merged_[x.axis(axis)]) {
        fail("axis {} of {} is named twice", x.axis(axis), x.text());
      }
      merged_[x.axis(axis)] = true;
    }
    for (const bool merged : {false, true}) {
      for (int axis = 0; axis < x.rank(); ++axis) {
        if (merged_[axis] == merged) {
          order_.push_back(axis);
          (merged ? inner_ : outer_).push_back(shape_[axis]);
        }
      }
    }
  }

  Dim length() const { return element_count(inner_); }

  Array of(const Array &x) const {
    return reshape(transpose(x, order_), joined({outer_, {length()}}));
  }

  // The inverse of `of`.
  Array restored(const Array &rows) const {
    Axes inverse(order_.size());
    for (int axis = 0; axis < std::ssize(order_); ++axis) {
      inverse[order_[axis]] = axis;
    }
    return transpose(reshape(rows, joined({outer_, inner_})), inverse);
  }

  // Gives one value a row the shape of a reduction's result.
  Array reduced(const Array &values, bool keep_axes) const {
    Shape kept = shape_;
    for (size_t axis = 0; axis < kept.size(); ++axis) {
      kept[axis] = merged_[axis] ? 1 : kept[axis];
    }
    return reshape(values, keep_axes ? kept : outer_);
  }

 private:
  Shape shape_;
  std::vector<bool> merged_;
  Axes order_;
  Shape outer_;
  Shape inner_;
};

Array along_rows(Op op, const Array &x, const Axes &axes, const Attributes &attributes = {}) {
  const Rows rows(x, axes);
  return rows.restored(x.builder().add(op, {rows.of(x)}, attributes));
}

Attributes combining(Op combine) {
  return {{"combine", std::string(name_of(combine))}};
}

Array scalar_of(Builder &builder, ElementType type, const Dim &value) {
  if (const std::optional<int64_t> constant = value.constant()) {
    return builder.filled(type, {}, static_cast<double>(*constant));
  }
  return cast(builder.iota({}, value), type);
}

Array per_channel(const Array &x, const Array &values) {
  const Shape trailing(x.rank() - 1 - values.rank(), 1);
  return reshape(cast(values, x.type()), joined({values.shape(), trailing}));
}

}  // namespace

Axes axes_from(const Array &x, int64_t first) {
  const int begin = first == x.rank() ? x.rank() : x.axis(first);
  Axes axes(x.rank() - begin);
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

Array reduce(Op combine, const Array &x, const Axes &axes, bool keep_axes) {
  if (axes.empty()) {
    return x;
  }
  if (x.type() == ElementType::boolean) {
    const bool counts = combine == Op::add || combine == Op::multiply;
    const Array numbers = cast(x, counts ? ElementType::i64 : ElementType::u8);
    const Array result = reduce(combine, numbers, axes, keep_axes);
    return counts ? result : cast(result, ElementType::boolean);
  }
  const Rows rows(x, axes);
  return rows.reduced(x.builder().add(Op::reduce, {rows.of(x)}, combining(combine)), keep_axes);
}

Array mean(const Array &x, const Axes &axes, bool keep_axes) {
  // The sum and the count can overflow a half type where their quotient does not.
  const Rows rows(x, axes);
  const Array sum = reduce(Op::add, widened(x), axes);
  const Array quotient = sum / scalar_of(x.builder(), sum.type(), rows.length());
  return rows.reduced(cast(quotient, x.type()), keep_axes);
}

Array variance(const Array &x, const Axes &axes, bool keep_axes) {
  return mean(power(x - mean(x, axes, true), 2), axes, keep_axes);
}

Array log_sum_exp(const Array &x, const Axes &axes, bool keep_axes) {
  const Array peak = reduce(Op::maximum, x, axes, true);
  const Array is_finite = less(unary(Op::abs, peak), std::numeric_limits<double>::infinity());
  const Array shift = select(is_finite, peak, 0);
  const Array sum = reduce(Op::add, unary(Op::exp, x - shift), axes, true);
  return Rows(x, axes).reduced(unary(Op::log, sum) + shift, keep_axes);
}

Array arg_reduce(Op combine, const Array &x, int64_t axis, bool keep_axis, Tie tie) {
  const Dim extent = x.extent(axis);
  if (extent == 0) {
    fail("axis {} of {} is empty, so it has no {}", axis, x.text(), name_of(combine));
  }
  Array is_best = equal(x, reduce(combine, x, {axis}, true));
  if (is_float(x.type())) {
    is_best = is_best | is_nan(x);
  }
  Builder &builder = x.builder();
  // No tensor has 2^31 elements, and narrower positions are twice as quick to compare.
  const Array index =
      cast(builder.iota(x.shape(), axes_of(x.shape())[x.axis(axis)]), ElementType::i32);
  const Array neutral = scalar_of(builder, ElementType::i32, tie == Tie::first ? extent : 0);
  const Op pick = tie == Tie::first ? Op::minimum : Op::maximum;
  return cast(reduce(pick, select(is_best, index, neutral), {axis}, keep_axis), ElementType::i64);
}

Array scan(Op combine, const Array &x, int64_t axis) {
  return along_rows(Op::scan, x, {axis}, combining(combine));
}

Array softmax(const Array &x, const Axes &axes) {
  return along_rows(Op::softmax, x, axes);
}

Array log_softmax(const Array &x, const Axes &axes) {
  return along_rows(Op::softmax, x, axes, {{"log", Dim(1)}});
}

Array layer_norm(const Array &x, const Axes &axes, double epsilon) {
  return along_rows(Op::layer_norm, x, axes, {{"epsilon", epsilon}});
}

Array rms_norm(const Array &x, const Axes &axes, double epsilon) {
  return along_rows(Op::rms_norm, x, axes, {{"epsilon", epsilon}});
}

Array group_norm(const Array &x, const Dim &groups, const std::optional<Array> &scale,
                 const std::optional<Array> &shift, double epsilon) {
  const Dim channels = x.extent(1);
  if (!always_at_most(1, groups) || !always_divides(groups, channels)) {
    fail("cannot split the channels of {} into {} groups", x.text(), groups.text());
  }
  const Dim size = element_count(subshape(x.shape(), 2, x.rank()));
  const Array rows = reshape(x, {x.extent(0), groups, channels / groups * size});
  const Array normalised = reshape(layer_norm(rows, {-1}, epsilon), x.shape());
  const Shape column = joined({{channels}, Shape(x.rank() - 2, 1)});
  const Array scaled = scale ? normalised * reshape(*scale, column) : normalised;
  return shift ? scaled + reshape(*shift, column) : scaled;
}

Array batch_norm(const Array &x, const BatchStatistics &statistics, double epsilon) {
  const auto &[scale, shift, mean, variance] = statistics;
  for (const Array &values : {scale, shift, mean, variance}) {
    if (scale.rank() >= x.rank() || values.shape() != subshape(x.shape(), 1, 1 + scale.rank())) {
      fail("the batch norm of {} needs one value a channel, but is given {}", x.text(),
           values.text());
    }
  }
  const Array factor = widened(scale) / unary(Op::sqrt, widened(variance) + epsilon);
  const Array offset = widened(shift) - widened(mean) * factor;
  // Rounded to 16 bits, a factor would be wrong in the same way for a whole channel.
  const Array wide = is_narrow_float(x.type()) ? step_cast(x, ElementType::f32) : x;
  const Array scaled = wide * per_channel(wide, factor);
  return step_cast(scaled + per_channel(wide, offset), x.type());
}

}  // namespace frit
