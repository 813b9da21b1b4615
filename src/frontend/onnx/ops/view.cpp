#include <algorithm>
#include <numeric>
#include <set>

#include "frontend/data_sizes.h"
#include "frontend/extents.h"
#include "frontend/onnx/ops/common.h"
#include "frontend/value_bounds.h"

namespace frit::onnx {
namespace {

// The extent that `others` lack to hold all of `x`.
Dim remaining_extent(const Array &x, const Shape &others) {
  // Equal extents cancel first: a quotient by one that can be 0 would not simplify.
  Shape dividend = x.shape();
  Dim divisor = 1;
  for (const Dim &extent : others) {
    const auto same = std::ranges::find(dividend, extent);
    if (same != dividend.end() && extent != 0) {
      dividend.erase(same);
    } else {
      divisor = divisor * extent;
    }
  }
  // The reshape checks a quotient that the data decide.
  const bool is_checked = depends_on_data(x.builder(), divisor) ||
                          depends_on_data(x.builder(), element_count(dividend));
  if (divisor == 0 || !(is_checked || always_divides(divisor, element_count(dividend)))) {
    fail("cannot find the extent -1 beside {}, which does not always divide {}", text_of(others),
         x.text());
  }
  return element_count(dividend) / divisor;
}

// An extent that the data decide may turn out to be a 0 that copies, or the -1.
Shape requested_shape(const Call &call, bool zero_copies) {
  Builder &builder = call.builder();
  const Array x = call.input(0);
  const Dim count = element_count(x.shape());
  const std::vector<Call::Size> sizes = call.sizes(1);
  const auto as_array = [&](int axis) {
    const auto *known = std::get_if<Dim>(&sizes[axis]);
    const Array given = known != nullptr ? whole(builder, *known) : std::get<Array>(sizes[axis]);
    return zero_copies && axis < x.rank()
               ? select(equal(given, 0), whole(builder, x.extent(axis)), given)
               : given;
  };
  Shape shape;
  for (int axis = 0; axis < std::ssize(sizes); ++axis) {
    if (const auto *known = std::get_if<Dim>(&sizes[axis])) {
      shape.push_back(*known);
      continue;
    }
    Array extent = std::get<Array>(sizes[axis]);
    const int64_t least = value_bounds(builder.graph(), extent.value()).min;
    extent = least > 0 ? extent : as_array(axis);
    if (least < 0) {
      Array others = whole(builder, 1);
      for (int other = 0; other < std::ssize(sizes); ++other) {
        others = other == axis ? others : others * as_array(other);
      }
      extent = select(equal(extent, -1), whole(builder, count) / others, extent);
    }
    const auto most = count.range().min > 0 ? std::optional(count) : std::nullopt;
    shape.push_back(size_from(extent, most, call.stem_of(1, axis)));
  }
  return shape;
}

Results import_reshape(Call &call) {
  const Array x = call.input(0);
  const bool zero_copies = !call.flag("allowzero");
  const Shape requested = requested_shape(call, zero_copies);
  Shape shape;
  for (int axis = 0; axis < std::ssize(requested); ++axis) {
    if (requested[axis].range().max < -1) {
      fail("the shape {} has a negative extent", text_of(requested));
    }
    shape.push_back(requested[axis] == 0 && zero_copies ? x.extent(axis) : requested[axis]);
  }
  if (std::ranges::count(shape, Dim(-1)) > 1) {
    fail("the shape {} has more than one -1", text_of(requested));
  }
  if (const auto open = std::ranges::find(shape, Dim(-1)); open != shape.end()) {
    Shape others = shape;
    std::erase(others, Dim(-1));
    *open = remaining_extent(x, others);
  }
  return {reshape(x, shape)};
}

Results import_flatten(Call &call) {
  const Array x = call.input(0);
  const int64_t given = call.integer("axis", 1);
  const int axis = given == x.rank() ? x.rank() : x.axis(given);
  return {reshape(x, {element_count(subshape(x.shape(), 0, axis)),
                      element_count(subshape(x.shape(), axis, x.rank()))})};
}

std::set<int64_t> distinct_axes(const Axes &axes, int64_t rank) {
  std::set<int64_t> positions;
  for (const int64_t axis : axes) {
    if (axis < -rank || axis >= rank || !positions.insert(axis < 0 ? axis + rank : axis).second) {
      fail("the axes {} are not distinct axes of an array of rank {}",
           text_of(Shape(axes.begin(), axes.end())), rank);
    }
  }
  return positions;
}

Results import_squeeze(Call &call) {
  const Array x = call.input(0);
  const std::optional<Axes> axes = call.axes(13, 1);
  const std::set<int64_t> named = distinct_axes(axes.value_or(Axes()), x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim extent = x.extent(axis);
    const bool can_be_one = extent.range().min <= 1 && extent.range().max >= 1;
    if (!(axes ? named.contains(axis) : can_be_one)) {
      shape.push_back(extent);
    } else if (extent != 1 && !(axes && take_as_equal(call.builder(), extent, 1))) {
      fail("cannot remove axis {} of {}, whose extent is not always 1", axis, x.text());
    }
  }
  return {reshape(x, shape)};
}

Results import_unsqueeze(Call &call) {
  const Array x = call.input(0);
  const std::optional<Axes> axes = call.axes(13, 1);
  if (!axes) {
    fail("it has no axes");
  }
  Shape shape = x.shape();
  for (const int64_t axis : distinct_axes(*axes, x.rank() + std::ssize(*axes))) {
    shape.insert(shape.begin() + axis, 1);
  }
  return {reshape(x, shape)};
}

Results import_transpose(Call &call) {
  const Array x = call.input(0);
  Axes backwards = axes_from(x, 0);
  std::ranges::reverse(backwards);
  return {transpose(x, call.find<Axes>("perm").value_or(backwards))};
}

Results import_expand(Call &call) {
  const Array x = call.input(0);
  return {broadcast(x, common_shape(call.builder(), x.shape(), call.extents(1)))};
}

Results import_tile(Call &call) {
  return {tile(call.input(0), call.extents(1))};
}

// Exporters write the limits of 64 bits for "to the end", and arithmetic on those overflows. This
// is still past the end of any axis.
constexpr int64_t far = int64_t{1} << 40;

// A bound of a slice as an index from the start, kept between `low` and `high`.
Dim slice_bound(const Call::Size &given, const Dim &extent, const Dim &low, const Dim &high) {
  if (const auto *unknown = std::get_if<Array>(&given)) {
    const auto number = [&](const Dim &dim) { return whole(unknown->builder(), dim); };
    const Array from_start = select(less(*unknown, 0), *unknown + number(extent), *unknown);
    const Array above_low = maximum(minimum(from_start, number(high)), number(low)) - number(low);
    return min(size_from(above_low, max(high - low, 0)) + low, high);
  }
  const Dim &bound = std::get<Dim>(given);
  if (bound.range().min >= far) {
    return high;
  }
  const Dim from_start = bound.range().max <= -far ? low : bound + one_if_less(bound, 0) * extent;
  return min(max(from_start, low), high);
}

Array slice_axis(const Array &x, int64_t axis, const Call::Size &start, const Call::Size &end,
                 int64_t step) {
  const Dim extent = x.extent(axis);
  if (step == 0) {
    fail("the step of axis {} is 0", axis);
  }
  const Dim last = step > 0 ? extent : extent - 1;
  const Dim from = slice_bound(start, extent, 0, last);
  const Dim to = slice_bound(end, extent, step > 0 ? 0 : -1, last);
  const int64_t longest = std::clamp<int64_t>(extent.range().max, 1, far);
  const int64_t stride = std::clamp(step, -longest, longest);
  const Dim count = ceil_divide(step > 0 ? to - from : from - to, std::abs(stride));
  return slice(x, axis, from, max(count, 0), stride);
}

Results import_slice(Call &call) {
  Array x = call.input(0);
  using Sizes = std::vector<Call::Size>;
  const auto bounds = [&](const std::string &name, size_t index) -> std::optional<Sizes> {
    if (call.opset() >= 10 && call.has_input(index)) {
      return call.sizes(index);
    }
    const std::optional<Shape> dims = call.dims(name, 10, index);
    return dims ? std::optional(Sizes(dims->begin(), dims->end())) : std::nullopt;
  };
  const std::optional<Sizes> starts = bounds("starts", 1);
  const std::optional<Sizes> ends = bounds("ends", 2);
  if (!starts || !ends) {
    fail("it needs both starts and ends");
  }
  Axes leading(starts->size());
  std::iota(leading.begin(), leading.end(), 0);
  const Axes axes = call.axes(10, 3).value_or(leading);
  const auto steps = call.has_input(4) ? call.known_integers(4) : Axes(axes.size(), 1);
  if (starts->size() != axes.size() || ends->size() != axes.size() || steps.size() != axes.size()) {
    fail("it has {} starts, {} ends, {} axes and {} steps, but needs as many of each",
         starts->size(), ends->size(), axes.size(), steps.size());
  }
  distinct_axes(axes, x.rank());
  for (size_t index = 0; index < axes.size(); ++index) {
    x = slice_axis(x, axes[index], (*starts)[index], (*ends)[index], steps[index]);
  }
  return {x};
}

// Parts of one size, but that the last ones get what is left.
Shape even_parts(const Dim &extent, int64_t count) {
  const Dim size = ceil_divide(extent, count);
  const bool is_exact = always_divides(count, extent);
  Shape parts;
  for (int64_t index = 0; index < count; ++index) {
    parts.push_back(is_exact ? extent / count
                             : min(size * (index + 1), extent) - min(size * index, extent));
  }
  return parts;
}

Results import_split(Call &call) {
  const Array x = call.input(0);
  const int64_t axis = call.integer("axis", 0);
  const int64_t count = std::ssize(call.outputs());
  if (const int64_t declared = call.integer("num_outputs", count); declared != count) {
    fail("num_outputs is {}, but it has {} outputs", declared, count);
  }
  const std::optional<Shape> given =
      call.opset() >= 13 && call.has_input(1) ? call.extents(1) : call.dims("split", 13, 1);
  const Shape sizes = given ? *given : even_parts(x.extent(axis), count);
  if (std::ssize(sizes) != count ||
      !take_as_equal(call.builder(), std::reduce(sizes.begin(), sizes.end()), x.extent(axis))) {
    fail("cannot split axis {} of {} into {} parts of sizes {}", axis, x.text(), count,
         text_of(sizes));
  }
  Shape whole_shape = x.shape();
  whole_shape[x.axis(axis)] = std::reduce(sizes.begin(), sizes.end());
  const Array all = fitted(x, whole_shape);
  Results parts;
  Dim start = 0;
  for (const Dim &size : sizes) {
    parts.push_back(slice(all, axis, start, max(size, 0)));
    start = start + size;
  }
  return parts;
}

bool has_channels_first(Call &call) {
  return call.choice("mode", {"DCR", "CRD"}) == "CRD";
}

Results import_depth_to_space(Call &call) {
  const Shape shape = input_of_rank(call, 0, 4).shape();
  const Dim size = call.positive_integer("blocksize");
  const Dim channels = shape[1] / (size * size);
  const bool is_first = has_channels_first(call);
  const Shape depth = is_first ? Shape{channels, size, size} : Shape{size, size, channels};
  const Array blocks = reshape(call.input(0), joined({{shape[0]}, depth, {shape[2], shape[3]}}));
  return {reshape(transpose(blocks, is_first ? Axes{0, 1, 4, 2, 5, 3} : Axes{0, 3, 4, 1, 5, 2}),
                  {shape[0], channels, shape[2] * size, shape[3] * size})};
}

Results import_space_to_depth(Call &call) {
  const Shape shape = input_of_rank(call, 0, 4).shape();
  const Dim size = call.positive_integer("blocksize");
  const Dim rows = shape[2] / size;
  const Dim columns = shape[3] / size;
  const Array blocks = reshape(call.input(0), {shape[0], shape[1], rows, size, columns, size});
  const Axes order = has_channels_first(call) ? Axes{0, 1, 3, 5, 2, 4} : Axes{0, 3, 5, 1, 2, 4};
  return {reshape(transpose(blocks, order), {shape[0], shape[1] * size * size, rows, columns})};
}

}  // namespace

Importers view_importers() {
  return {
      {"DepthToSpace", 1, 1, import_depth_to_space},
      {"Expand", 8, 2, import_expand},
      {"Flatten", 1, 1, import_flatten},
      {"Reshape", 5, 2, import_reshape},
      {"Slice", 1, 5, import_slice},
      {"SpaceToDepth", 1, 1, import_space_to_depth},
      {"Split", 2, 2, import_split},
      {"Squeeze", 1, 2, import_squeeze},
      {"Tile", 6, 2, import_tile},
      {"Transpose", 1, 1, import_transpose},
      {"Unsqueeze", 1, 2, import_unsqueeze},
  };
}

}  // namespace frit::onnx
