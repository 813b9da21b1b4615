#include "frontend/layers/windows.h"

#include <string>

#include "frontend/extents.h"

namespace frit {
namespace {

// How windows lie along one position axis.
struct WindowAxis {
  Dim input;
  Dim window;
  Dim stride;
  Dim dilation;
  Dim before;
  Dim after;
  Dim overhang;  // of the last window, beyond `after`
  Dim output;

  Dim span() const { return (window - 1) * dilation + 1; }
  Dim start_of(const Dim &index) const { return index * stride - before; }
};

using Placement = std::vector<WindowAxis>;

Shape each(const Placement &placement, Dim WindowAxis::*member) {
  Shape values;
  for (const WindowAxis &axis : placement) {
    values.push_back(axis.*member);
  }
  return values;
}

void pad_to_same(WindowAxis &axis, Padding padding) {
  axis.output = ceil_divide(axis.input, axis.stride);
  const Dim total = max((axis.output - 1) * axis.stride + axis.span() - axis.input, 0);
  axis.before = padding == Padding::same_upper ? total / 2 : total - total / 2;
  axis.after = total - axis.before;
}

void count_windows(WindowAxis &axis, bool round_up) {
  const Dim room = axis.before + axis.input + axis.after - axis.span();
  axis.output = room / axis.stride + 1;
  if (round_up) {
    // No window starts in the padding after the input.
    const Dim most = ceil_divide(axis.before + axis.input, axis.stride);
    axis.output = min(ceil_divide(room, axis.stride) + 1, most);
    axis.overhang = max((axis.output - 1) * axis.stride - room, 0);
  }
}

Placement place(const Array &x, const Window &window) {
  if (x.rank() < 3) {
    fail("windows need [batch, channels, positions...], but are given {}", x.text());
  }
  const Shape extents = one_an_axis(x, "extents", window.extents, 1);
  const Shape strides = one_an_axis(x, "strides", window.strides, 1);
  const Shape dilations = one_an_axis(x, "dilations", window.dilations, 1);
  const Shape before = one_an_axis(x, "pads before", window.before, 0);
  const Shape after = one_an_axis(x, "pads after", window.after, 0);
  Placement placement;
  for (int k = 0; k < x.rank() - 2; ++k) {
    WindowAxis axis = {x.extent(k + 2), extents[k], strides[k], dilations[k], before[k], after[k]};
    if (window.padding == Padding::given) {
      count_windows(axis, window.round_up);
    } else {
      pad_to_same(axis, window.padding);
    }
    if (axis.output.range().max < 0) {
      fail("a window of {} does not fit in {}", text_of(extents), x.text());
    }
    axis.output = max(axis.output, 0);
    placement.push_back(axis);
  }
  return placement;
}

// Runs a primitive that takes its channels last.
Array slide(Op op, std::vector<Array> operands, const Placement &placement, Attributes attributes) {
  Shape after;
  for (const WindowAxis &axis : placement) {
    after.push_back(axis.after + axis.overhang);
  }
  attributes["strides"] = each(placement, &WindowAxis::stride);
  attributes["dilations"] = each(placement, &WindowAxis::dilation);
  attributes["before"] = each(placement, &WindowAxis::before);
  attributes["after"] = after;
  operands[0] = move_axis(operands[0], 1, -1);
  const Array result = move_axis(operands[0].builder().add(op, operands, attributes), -1, 1);
  // The primitive's extents are these too, but may be spelled in a way that hides it.
  const Shape shape =
      joined({subshape(result.shape(), 0, 2), each(placement, &WindowAxis::output)});
  return reindex(result, shape, axes_of(shape));
}

Array pool(Op combine, const Array &x, const Placement &placement) {
  return slide(Op::pool, {x}, placement,
               {{"combine", std::string(name_of(combine))},
                {"window", each(placement, &WindowAxis::window)}});
}

// How many elements of window `index` lie from `begin` up to `end`.
Dim elements_within(const WindowAxis &axis, const Dim &index, const Dim &begin, const Dim &end) {
  const Dim start = axis.start_of(index);
  const Dim first = max(ceil_divide(begin - start, axis.dilation), 0);
  const Dim last = min(ceil_divide(end - start, axis.dilation), axis.window);
  return max(last - first, 0);
}

}  // namespace

Array convolution(const Array &x, const Array &filters, const std::optional<Array> &bias,
                  Window window, int64_t groups) {
  if (x.rank() < 3 || filters.rank() != x.rank() || groups < 1 ||
      x.extent(1) != filters.extent(1) * groups || !always_divides(groups, filters.extent(0))) {
    fail(
        "cannot convolve {} with {} in {} group(s): it takes [batch, channels, positions...] and "
        "[filters, channels / groups, window...]",
        x.text(), filters.text(), groups);
  }
  const auto extents = static_extents(subshape(filters.shape(), 2, filters.rank()));
  if (!extents || (!window.extents.empty() && window.extents != *extents)) {
    fail("filters {} need a fixed window, equal to any that is given", filters.text());
  }
  if (bias && bias->shape() != Shape{filters.extent(0)}) {
    fail("filters {} need one bias each, but are given {}", filters.text(), bias->text());
  }
  window.extents = *extents;
  const ElementType type = promoted(x.type(), filters.type());
  const Array filters_last = move_axis(move_axis(cast(filters, type), 1, -1), 0, -1);
  const Array result = slide(Op::convolution, {cast(x, type), filters_last}, place(x, window),
                             {{"groups", Dim(groups)}});
  return bias ? result + reshape(*bias, joined({bias->shape(), Shape(extents->size(), 1)}))
              : result;
}

Array max_pool(const Array &x, const Window &window) {
  return pool(Op::maximum, x, place(x, window));
}

Array max_pool_positions(const Array &x, const Window &window) {
  const Placement placement = place(x, window);
  const Array peaks = pool(Op::maximum, x, placement);
  const Shape inputs = each(placement, &WindowAxis::input);

  // Each window's elements, on axes of their own after those of the result.
  const Shape shape = joined({peaks.shape(), each(placement, &WindowAxis::window)});
  const Indices axes = axes_of(shape);
  Indices clamped;
  Dim outside = 0;
  for (size_t k = 0; k < placement.size(); ++k) {
    const WindowAxis &axis = placement[k];
    const Dim position = axis.start_of(axes[2 + k]) + axes[x.rank() + k] * axis.dilation;
    clamped.push_back(max(min(position, axis.input - 1), 0));
    outside = outside + one_if_less(position, 0) + one_if_less(axis.input - 1, position);
  }
  const Array elements = reindex(x, shape, joined({subshape(axes, 0, 2), clamped}));
  const Array is_peak =
      equal(elements, reindex(peaks, shape, subshape(axes, 0, x.rank()))) | is_nan(elements);

  // The padding, and what is not a peak, get positions past the end.
  Builder &builder = x.builder();
  const Dim end = element_count(inputs);
  const Array positions = builder.iota(shape, flatten(clamped, inputs) + outside * end);
  return reduce(Op::minimum, select(is_peak, positions, builder.iota({}, end)),
                axes_from(elements, x.rank()));
}

Array sum_pool(const Array &x, const Window &window) {
  return pool(Op::add, x, place(x, window));
}

Array average_pool(const Array &x, const Window &window, bool count_padding) {
  const Placement placement = place(x, window);
  const Shape outputs = each(placement, &WindowAxis::output);
  const Indices axes = axes_of(outputs);
  Dim count = 1;
  for (size_t k = 0; k < placement.size(); ++k) {
    const WindowAxis &axis = placement[k];
    const Dim begin = count_padding ? -axis.before : 0;
    const Dim end = count_padding ? axis.input + axis.after : axis.input;
    const bool is_whole =
        axis.overhang == 0 && (count_padding || (axis.before == 0 && axis.after == 0));
    count = count * (is_whole ? axis.window : elements_within(axis, axes[k], begin, end));
  }
  const Array sum = pool(Op::add, widened(x), placement);
  const std::optional<int64_t> fixed = count.constant();
  const Array divisor = fixed ? x.builder().filled(sum.type(), {}, static_cast<double>(*fixed))
                              : cast(x.builder().iota(outputs, count), sum.type());
  return cast(sum / divisor, x.type());
}

}  // namespace frit
