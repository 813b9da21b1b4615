// Along each axis, input i and tap t add to place i * stride + t * dilation. Neither form here puts
// zeros between the inputs or among the taps: they would waste work, and make NaN of an infinite
// input in outputs that it does not reach.

#include <algorithm>

#include "frontend/extents.h"
#include "frontend/layers/windows.h"

namespace frit {
namespace {

struct Axis {
  Dim input;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Dim before;  // the place of the first output
  Dim output;
};

struct Layer {
  Array x;
  Array filters;
  int64_t groups = 1;
  std::vector<Axis> axes;

  // The channels and the filters of one group.
  Dim depth() const { return x.extent(1) / groups; }
  Dim width() const { return filters.extent(1); }
};

// A place's phase is its remainder by the stride. These are neighbours with equally many taps.
struct Phases {
  int64_t place = 0;  // the first that they are computed at
  int64_t count = 0;
  int64_t taps = 0;
};

// One stride's worth, from the first output or shortly before. Where the stride does not divide the
// window, the early phases have a tap more than the late ones.
std::vector<Phases> phases_of(const Axis &axis) {
  const int64_t before = axis.before.constant().value();
  const int64_t longer = axis.taps % axis.stride;
  Phases early = {before - before % axis.stride, longer, axis.taps / axis.stride + 1};
  const Phases late = {early.place + longer, axis.stride - longer, early.taps - 1};
  if (longer == 0) {
    return {late};
  }
  if (before < late.place) {
    return {early, late};
  }
  early.place += axis.stride;
  return {late, early};
}

// How many strides it takes to cover the outputs.
Dim steps_of(const Axis &axis) {
  return ceil_divide(axis.before + axis.output - phases_of(axis)[0].place, axis.stride);
}

// One convolution with no stride, whose filters are (group, phases..., filter). It gives
// [batch, steps, phases, steps, phases, ..., filters].
Array convolve_phases(const Layer &layer, const std::vector<Phases> &chosen) {
  const int rank = static_cast<int>(chosen.size());
  Shape columns = {layer.groups};
  Shape taps;
  Shape shape = {layer.x.extent(0)};
  Window window;
  Shape skipped;
  for (int k = 0; k < rank; ++k) {
    const Axis &axis = layer.axes[k];
    const int64_t reach = (chosen[k].taps - 1) * axis.dilation;
    const int64_t first = chosen[k].place / axis.stride;
    window.dilations.push_back(axis.dilation);
    window.before.push_back(std::max<int64_t>(reach - first, 0));
    window.after.push_back(max(first + steps_of(axis) - axis.input, 0));
    skipped.push_back(std::max<int64_t>(first - reach, 0));
    columns.push_back(chosen[k].count);
    taps.push_back(chosen[k].taps);
    shape.insert(shape.end(), {steps_of(axis), chosen[k].count});
  }
  columns.push_back(layer.width());
  shape.push_back(layer.width() * layer.groups);

  const Shape parts = joined({columns, {layer.depth()}, taps});
  const Indices part = axes_of(parts);
  const Indices result = axes_of(shape);
  Indices weight = {part[0] * layer.depth() + part[rank + 2], part[rank + 1]};
  Indices column = {result.back() / layer.width()};
  Indices pixel;
  for (int k = 0; k < rank; ++k) {
    const int64_t stride = layer.axes[k].stride;
    const Dim reversed = taps[k] - 1 - part[rank + 3 + k];
    weight.push_back(chosen[k].place % stride + part[1 + k] + reversed * stride);
    column.push_back(result[2 + 2 * k]);
    pixel.push_back(result[1 + 2 * k] + skipped[k]);
  }
  column.push_back(result.back() % layer.width());

  const Array filters = reshape(reindex(layer.filters, parts, weight),
                                joined({{element_count(columns), layer.depth()}, taps}));
  return reindex(convolution(layer.x, filters, {}, window, layer.groups), shape,
                 joined({{result[0], flatten(column, columns)}, pixel}));
}

// Every phase of the axes after those that are `chosen`.
Array join_phases(const Layer &layer, std::vector<Phases> chosen) {
  if (chosen.size() == layer.axes.size()) {
    return convolve_phases(layer, chosen);
  }
  std::vector<Array> parts;
  chosen.emplace_back();
  for (const Phases &phases : phases_of(layer.axes[chosen.size() - 1])) {
    chosen.back() = phases;
    parts.push_back(join_phases(layer, chosen));
  }
  return concat(parts, 2 * std::ssize(chosen));
}

// Convolutions, and then a pixel shuffle and a crop.
Array by_phases(const Layer &layer) {
  Shape shape = {layer.x.extent(0)};
  for (const Axis &axis : layer.axes) {
    shape.push_back(axis.output);
  }
  shape.push_back(layer.width() * layer.groups);
  const Indices axes = axes_of(shape);
  Indices indices = {axes[0]};
  for (size_t k = 0; k < layer.axes.size(); ++k) {
    const Axis &axis = layer.axes[k];
    const Dim place = axes[1 + k] + axis.before - phases_of(axis)[0].place;
    indices.insert(indices.end(), {place / axis.stride, place % axis.stride});
  }
  indices.push_back(axes.back());
  return reindex(join_phases(layer, {}), shape, indices);
}

// Along one axis, one of the terms that add up to an output.
struct Term {
  Dim input;
  Dim tap;
  Dim misses;  // 0 if there is such a term; if not, the other two are only in bounds
};

// Either the taps or the inputs that can reach an output are counted through, whichever are fewer.
Dim count_terms(const Axis &axis) {
  return min(Dim(axis.taps), ceil_divide(Dim(axis.taps - 1) * axis.dilation + 1, axis.stride));
}

Term term_of(const Axis &axis, const Dim &output, const Dim &number) {
  const Dim place = output + axis.before;
  const bool is_by_tap = count_terms(axis) == axis.taps;
  const Dim input =
      is_by_tap ? (place - number * axis.dilation) / axis.stride : place / axis.stride - number;
  const Dim offset = place - input * axis.stride;
  const Dim tap = is_by_tap ? number : offset / axis.dilation;
  return {max(min(input, axis.input - 1), 0), min(tap, axis.taps - 1),
          offset - tap * axis.dilation + one_if_less(input, 0) +
              one_if_less(axis.input - 1, input) + one_if_less(axis.taps - 1, tap)};
}

// Of each pixel with each tap, as [groups, pixels, taps * width].
Array products_of(const Layer &layer) {
  const auto &[x, filters, groups, axes] = layer;
  const Dim depth = layer.depth();
  const Dim pixels = x.extent(0) * element_count(subshape(x.shape(), 2, x.rank()));
  const Dim columns = element_count(subshape(filters.shape(), 1, filters.rank()));
  const Array rows = move_axis(reshape(move_axis(x, 1, -1), {pixels, groups, depth}), 1, 0);
  const Array matrices = reshape(move_axis(filters, 1, -1), {groups, depth, columns});
  if (depth == 1) {
    return widened(rows) * widened(matrices);
  }
  return matmul(rows, groups == 1 ? take(matrices, Dim(0), 0) : matrices);
}

// A matmul, and then a sum of the products that belong to each output.
Array by_col2im(const Layer &layer) {
  const int rank = layer.x.rank();
  const Dim width = layer.width();
  Shape outputs;
  Shape counts;
  for (const Axis &axis : layer.axes) {
    if (axis.input.range().min == 0) {
      fail("cannot spread {}, which can have no positions", layer.x.text());
    }
    outputs.push_back(axis.output);
    counts.push_back(count_terms(axis));
  }
  const Shape shape = joined({{layer.x.extent(0)}, outputs, {width * layer.groups}, counts});
  const Indices axes = axes_of(shape);
  const Dim &filter = axes.at(rank - 1);
  Dim pixel = axes[0];
  Dim tap = 0;
  Dim misses = 0;
  for (size_t k = 0; k < layer.axes.size(); ++k) {
    const Term term = term_of(layer.axes[k], axes[1 + k], axes.at(rank + k));
    pixel = pixel * layer.axes[k].input + term.input;
    tap = tap * layer.axes[k].taps + term.tap;
    misses = misses + term.misses;
  }
  Array terms = widened(
      reindex(products_of(layer), shape, {filter / width, pixel, tap * width + filter % width}));
  if (misses != 0) {
    terms = select(equal(terms.builder().iota(shape, misses), 0), terms, 0);
  }
  return element_count(counts) == 1 ? reshape(terms, subshape(shape, 0, rank))
                                    : reduce(Op::add, terms, axes_from(terms, rank));
}

// Phases save storing a product for each tap. Windows that do not overlap have only one anyway, few
// filters of many channels would leave a GEMM's tiles empty, and a stride and a dilation together
// scatter the taps.
bool suits_phases(const Layer &layer) {
  constexpr int narrowest = 8;
  const auto all = [&](const auto &holds) { return std::ranges::all_of(layer.axes, holds); };
  const auto has_whole_phases = [](const Axis &axis) {
    return axis.before.constant() &&
           (axis.stride == 1 || (axis.dilation == 1 && axis.taps >= axis.stride));
  };
  Dim columns = layer.width();
  for (const Axis &axis : layer.axes) {
    columns = columns * (axis.taps % axis.stride == 0 ? axis.stride : 1);
  }
  const bool is_thin = always_at_most(narrowest, layer.depth()) &&
                       always_at_most(layer.width(), narrowest - 1) &&
                       always_at_most(columns, narrowest);
  const bool overlaps = !all([](const Axis &axis) { return axis.taps <= axis.stride; });
  return all(has_whole_phases) &&
         ((!is_thin && overlaps) || all([](const Axis &axis) { return axis.stride == 1; }));
}

}  // namespace

Array transposed_convolution(const Array &x, const Array &filters, const std::optional<Array> &bias,
                             const Window &window, const Shape &extents, int64_t groups) {
  const auto shape = static_extents(filters.shape());
  if (x.rank() < 3 || filters.rank() != x.rank() || groups < 1 ||
      x.extent(1) != filters.extent(0) || !always_divides(groups, x.extent(1)) || !shape ||
      element_count(filters.shape()) == 0 ||
      !(window.extents.empty() || window.extents == Axes(shape->begin() + 2, shape->end()))) {
    fail(
        "cannot spread {} by {} in {} group(s): it takes [batch, channels, positions...] and a "
        "fixed [channels, filters / groups, kernel_shape...]",
        x.text(), filters.text(), groups);
  }
  Layer layer = {.x = x, .filters = filters, .groups = groups};
  const Shape strides = one_an_axis(x, "strides", window.strides, 1);
  const Shape dilations = one_an_axis(x, "dilations", window.dilations, 1);
  const Shape before = one_an_axis(x, "pads before", window.before, 0);
  for (int k = 0; k < x.rank() - 2; ++k) {
    layer.axes.push_back({x.extent(2 + k), shape->at(2 + k), strides[k].range().min,
                          dilations[k].range().min, before[k], extents.at(k)});
  }
  const Array sums = suits_phases(layer) ? by_phases(layer) : by_col2im(layer);
  const Array biased = bias ? sums + reshape(*bias, {layer.width() * groups}) : sums;
  return move_axis(cast(biased, promoted(x.type(), filters.type())), -1, 1);
}

}  // namespace frit
