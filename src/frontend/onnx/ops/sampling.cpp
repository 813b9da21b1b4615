// Ops that read an array between its elements.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "frontend/data_sizes.h"
#include "frontend/extents.h"
#include "frontend/onnx/ops/common.h"

namespace frit::onnx {
namespace {

constexpr double default_sharpness = -0.75;

// How much an element counts, by its distance from the place that is read.
struct Filter {
  bool is_cubic = false;
  double sharpness = default_sharpness;

  int radius() const { return is_cubic ? 2 : 1; }

  Array weight(const Array &offset) const {
    const Array d = unary(Op::abs, offset);
    if (!is_cubic) {
      return maximum(1 - d, 0);
    }
    const Array near = (d * (sharpness + 2) - (sharpness + 3)) * d * d + 1;
    const Array far = (((d - 5) * d + 8) * d - 4) * sharpness;
    return select(less_equal(d, 1), near, select(less(d, 2), far, 0));
  }
};

Array real_of(Builder &builder, const Dim &value, ElementType type = ElementType::f64) {
  return cast(whole(builder, value), type);
}

Array index_within(const Array &place, const Dim &extent) {
  const Array last = cast(whole(place.builder(), extent - 1), ElementType::i32);
  return clamped(cast(place, ElementType::i32), 0, last);
}

struct ResizedAxis {
  int axis = 0;
  Dim input;
  Dim output;
  std::optional<double> scale;  // where it is not exactly `output / input`
  Operand start = 0;            // of the region that is read, as a fraction
  Operand end = 1;
};

Dim scaled_extent(Builder &builder, const Dim &extent, double scale) {
  constexpr int64_t finest = 1024;
  if (!(scale > 0 && scale < 0x1p31)) {
    fail("it cannot scale by {}", scale);
  }
  if (const std::optional<int64_t> fixed = extent.constant()) {
    // In f32, ten elements by 0.7 are the seven that were meant.
    return static_cast<int64_t>(
        std::min(static_cast<float>(*fixed) * static_cast<float>(scale), 0x1p62F));
  }
  const auto steps = static_cast<int64_t>(scale * finest);
  if (static_cast<double>(steps) != scale * finest) {
    return size_from(cast(real_of(builder, extent, ElementType::f32) * scale, ElementType::i64));
  }
  const int64_t common = std::gcd(steps, finest);
  return extent * (steps / common) / (finest / common);
}

std::vector<double> scales_of(Call &call, size_t index) {
  if (call.opset() < 9) {
    return call.required<std::vector<double>>("scales");
  }
  std::vector<double> scales;
  for (const Number &number : call.known_numbers(index)) {
    if (!std::holds_alternative<double>(number)) {
      fail("its scales must be constant floats; give it sizes instead");
    }
    scales.push_back(std::get<double>(number));
  }
  return scales;
}

void keep_aspect_ratio(std::vector<ResizedAxis> &axes, bool is_at_most) {
  std::vector<double> scales;
  for (const ResizedAxis &axis : axes) {
    if (!static_extents({axis.input, axis.output}) || axis.input == 0) {
      fail("keep_aspect_ratio_policy needs extents that are fixed, and not 0");
    }
    scales.push_back(static_cast<double>(axis.output.range().min) /
                     static_cast<double>(axis.input.range().min));
  }
  for (ResizedAxis &axis : axes) {
    axis.scale = is_at_most ? std::ranges::min(scales) : std::ranges::max(scales);
    axis.output = std::llround(*axis.scale * static_cast<double>(axis.input.range().min));
  }
}

std::vector<ResizedAxis> resized_axes(Call &call) {
  const Array x = call.input(0);
  const Axes named = call.find<Axes>("axes").value_or(axes_from(x, 0));
  const bool has_sizes = call.has_input(3) && element_count(call.input(3).shape()) != 0;
  const Shape sizes = has_sizes ? call.extents(3) : Shape();
  const auto scales =
      has_sizes ? std::vector<double>() : scales_of(call, call.opset() < 11 ? 1 : 2);
  if (sizes.size() + scales.size() != named.size()) {
    fail("it resizes {} axes, but has {} sizes or scales", named.size(),
         sizes.size() + scales.size());
  }
  std::vector<ResizedAxis> axes;
  for (size_t index = 0; index < named.size(); ++index) {
    ResizedAxis axis{.axis = x.axis(named[index]), .input = x.extent(named[index])};
    if (std::ranges::count(axes, axis.axis, &ResizedAxis::axis) > 0) {
      fail("axis {} is named twice", axis.axis);
    }
    axis.output =
        has_sizes ? sizes[index] : scaled_extent(call.builder(), axis.input, scales[index]);
    axis.scale = has_sizes ? std::nullopt : std::optional(scales[index]);
    axes.push_back(axis);
  }
  const std::string policy =
      call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (has_sizes && policy != "stretch") {
    keep_aspect_ratio(axes, policy == "not_larger");
  }
  return axes;
}

// Resizes one axis at a time. Places are worked out in f64, once for each index of that axis.
class Resizer {
 public:
  explicit Resizer(Call &call)
      : builder_(call.builder()),
        is_old_(call.opset() < 11),
        mode_(call.choice("mode", {"nearest", "linear", "cubic", "bilinear"})),
        transform_(is_old_ ? "asymmetric"
                           : call.choice("coordinate_transformation_mode",
                                         {"half_pixel", "half_pixel_symmetric",
                                          "pytorch_half_pixel", "align_corners", "asymmetric",
                                          "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
        rounding_(call.choice("nearest_mode",
                              {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
        filter_{mode_ == "cubic", call.real("cubic_coeff_a", default_sharpness)},
        antialias_(call.flag("antialias")),
        excludes_outside_(call.flag("exclude_outside")),
        outside_(call.real("extrapolation_value", 0)) {}

  bool crops() const { return transform_ == "tf_crop_and_resize"; }
  bool interpolates() const { return mode_ != "nearest"; }

  Array resize(const Array &x, const ResizedAxis &axis) const {
    if (axis.output == axis.input && axis.scale.value_or(1) == 1 && !crops()) {
      return x;
    }
    if (const std::optional<int64_t> copies = whole_copies(axis)) {
      Shape shape = x.shape();
      shape[axis.axis] = axis.output;
      Indices indices = axes_of(shape);
      indices[axis.axis] = indices[axis.axis] / *copies;
      return reindex(x, shape, indices);
    }
    const Array places = places_of(axis);
    return interpolates() ? interpolated(x, axis, places)
                          : take(x, index_within(nearest(places, axis), axis.input), axis.axis);
  }

  // Fills what a crop reads from outside the input.
  Array extrapolate(const Array &x, const ResizedAxis &axis) const {
    const Array places = places_of(axis);
    const Array is_outside = less(places, 0) | less(real_of(builder_, axis.input - 1), places);
    return select(along(is_outside, axis.axis, x.rank()), builder_.filled(x.type(), {}, outside_),
                  x);
  }

 private:
  // The usual upsampling, which repeats each element, is a view.
  std::optional<int64_t> whole_copies(const ResizedAxis &axis) const {
    const bool repeats = transform_ == "asymmetric"
                             ? is_old_ || rounding_ == "floor"
                             : transform_.ends_with("half_pixel") && rounding_.starts_with("round");
    if (interpolates() || !repeats || axis.input == 0) {
      return std::nullopt;
    }
    const std::optional<int64_t> copies = (axis.output / axis.input).constant();
    const bool is_exact = copies && *copies > 0 && axis.input * *copies == axis.output &&
                          (!axis.scale || *axis.scale == static_cast<double>(*copies));
    return is_exact ? copies : std::nullopt;
  }

  // Each divides last, so that a place that is half way between two elements is exactly so.
  Array places_of(const ResizedAxis &axis) const {
    const Array index = cast(positions(builder_, {axis.output}, 0), ElementType::f64);
    const Array input = real_of(builder_, axis.input);
    const Array output = real_of(builder_, axis.output);
    const Array length = axis.scale ? input * *axis.scale : output;
    const Array is_single = less_equal(length, 1);
    if (transform_ == "asymmetric") {
      return index * input / length;
    }
    if (transform_ == "align_corners") {
      return select(is_single, 0, index * (input - 1) / (length - 1));
    }
    if (crops()) {
      const Array start = (input - 1) * axis.start;
      const Array span = (input - 1) * axis.end - start;
      return start + select(is_single, span * 0.5, index * span / (length - 1));
    }
    const Array centre = (index + 0.5) * input / length;
    if (transform_ == "half_pixel_symmetric") {
      return input * 0.5 * (1 - output / length) + centre - 0.5;
    }
    if (transform_ == "pytorch_half_pixel") {
      return select(is_single, 0, centre - 0.5);
    }
    return transform_ == "half_pixel" ? centre - 0.5 : centre;
  }

  Array nearest(const Array &places, const ResizedAxis &axis) const {
    if (is_old_) {
      return unary(axis.scale < 1.0 ? Op::ceil : Op::floor, places);
    }
    if (rounding_.starts_with("round")) {
      return rounding_ == "round_prefer_floor" ? unary(Op::ceil, places - 0.5)
                                               : unary(Op::floor, places + 0.5);
    }
    return unary(rounding_ == "floor" ? Op::floor : Op::ceil, places);
  }

  // By how much a filter is narrower than it must be to leave no element out.
  double shrinkage(const ResizedAxis &axis) const {
    if (!antialias_ || always_at_most(axis.input, axis.output) || axis.output == 0) {
      return 1;
    }
    if (!axis.scale && !static_extents({axis.input, axis.output})) {
      fail("antialias needs a fixed scale, but {} becomes {}", axis.input.text(),
           axis.output.text());
    }
    const auto least = [](const Dim &extent) { return static_cast<double>(extent.range().min); };
    return std::clamp(axis.scale.value_or(least(axis.output) / least(axis.input)), 0x1p-24, 1.0);
  }

  Array interpolated(const Array &x, const ResizedAxis &axis, const Array &places) const {
    const double shrunk = shrinkage(axis);
    const auto reach = static_cast<int64_t>(std::ceil(filter_.radius() / shrunk));
    const Shape taps = {2 * reach};
    const Array centres = along(places, 0, 2);
    const Array sources =
        unary(Op::floor, centres) + builder_.iota(taps, axes_of(taps)[0] + 1 - reach);
    Array weights = filter_.weight((sources - centres) * shrunk);
    const Array indices = index_within(sources, axis.input);
    if (excludes_outside_) {
      weights = select(equal(indices, sources), weights, 0);
    }
    if (excludes_outside_ || shrunk < 1) {
      const Array total = reduce(Op::add, weights, {1}, true);
      weights = weights / select(equal(total, 0), 1, total);
    }
    weights = cast(weights, x.type());
    if (shrunk < 1) {
      const Shape trailing(x.rank() - 1 - axis.axis, 1);
      return reduce(
          Op::add,
          take(x, indices, axis.axis) * reshape(weights, joined({weights.shape(), trailing})),
          {axis.axis + 1});
    }
    // A few terms, spelled out, fuse with what is around them.
    const auto term = [&](int64_t tap) {
      return take(x, take(indices, Dim(tap), 1), axis.axis) *
             along(take(weights, Dim(tap), 1), axis.axis, x.rank());
    };
    Array sum = term(0);
    for (int64_t tap = 1; tap < 2 * reach; ++tap) {
      sum = sum + term(tap);
    }
    return sum;
  }

  Builder &builder_;
  bool is_old_;
  std::string mode_;
  std::string transform_;
  std::string rounding_;
  Filter filter_;
  bool antialias_;
  bool excludes_outside_;
  double outside_;
};

Results import_resize(Call &call) {
  const Array x = call.input(0);
  const Resizer resizer(call);
  std::vector<ResizedAxis> axes = resized_axes(call);
  const bool is_rounded = resizer.interpolates() && !is_float(x.type());
  Array result = resizer.interpolates() ? cast(x, promoted(x.type(), ElementType::f32)) : x;
  if (resizer.crops()) {
    const Array region = reshape(call.input(1), {2, std::ssize(axes)});
    for (size_t index = 0; index < axes.size(); ++index) {
      const Array bounds = take(region, Dim(static_cast<int64_t>(index)), 1);
      axes[index].start = take(bounds, Dim(0), 0);
      axes[index].end = take(bounds, Dim(1), 0);
    }
  }
  // Elements are gathered one by one only along the last axis, so that goes where the image is
  // least.
  std::ranges::sort(axes, {}, [](const ResizedAxis &axis) {
    const bool grows = !always_at_most(axis.output, axis.input);
    return std::pair(grows, grows ? -axis.axis : axis.axis);
  });
  for (const ResizedAxis &axis : axes) {
    result = resizer.resize(result, axis);
  }
  for (const ResizedAxis &axis : axes) {
    result = resizer.crops() ? resizer.extrapolate(result, axis) : result;
  }
  return {is_rounded ? saturated(result, x.type()) : cast(result, x.type())};
}

// An element that GridSample reads for each point of its grid.
struct Tap {
  Array index;
  Array weight;
  Array is_inside;
};

class GridAxis {
 public:
  GridAxis(Call &call, const Dim &extent, ElementType type)
      : extent_(extent),
        last_(real_of(call.builder(), extent - 1, type)),
        padding_(call.choice("padding_mode", {"zeros", "border", "reflection"})),
        margin_(call.flag("align_corners") ? 0 : 0.5) {}

  // `filter` is nothing for the nearest element alone.
  std::vector<Tap> taps(const Array &coordinate, const std::optional<Filter> &filter) const {
    Array place = (coordinate + 1) * 0.5 * (last_ + 2 * margin_) - margin_;
    // A cubic filter pads each of its taps instead.
    if (!filter || !filter->is_cubic) {
      place = padded(place);
    }
    if (!filter) {
      return {tap(unary(Op::round, place), place.builder().filled(place.type(), {}, 1))};
    }
    std::vector<Tap> taps;
    for (int offset = 1 - filter->radius(); offset <= filter->radius(); ++offset) {
      const Array source = unary(Op::floor, place) + offset;
      taps.push_back(
          tap(filter->is_cubic ? padded(source) : source, filter->weight(source - place)));
    }
    return taps;
  }

 private:
  Array padded(const Array &place) const {
    if (padding_ != "reflection") {
      return padding_ == "border" ? clamped(place, 0, last_) : place;
    }
    const Array span = last_ + 2 * margin_;
    const Array phase = binary(Op::remainder, unary(Op::abs, place + margin_), span * 2);
    return select(equal(span, 0), 0, clamped(minimum(phase, span * 2 - phase) - margin_, 0, last_));
  }

  Tap tap(const Array &source, const Array &weight) const {
    return {index_within(source, extent_), weight,
            less_equal(0, source) & less_equal(source, last_)};
  }

  Dim extent_;
  Array last_;
  std::string padding_;
  double margin_;  // how far the grid's -1 and 1 lie beyond the first and last elements
};

Results import_grid_sample(Call &call) {
  constexpr int max_axes = 3;
  const Array x = float_input(call, 0);
  const Array grid = widened(float_input(call, 1));
  const int axes = x.rank() - 2;
  if (axes < 1 || axes > max_axes || grid.rank() != x.rank() || grid.extent(-1) != axes ||
      grid.extent(0) != x.extent(0)) {
    fail("cannot sample {} at {}: it takes 1 to {} axes of positions, and a coordinate for each",
         x.text(), grid.text(), max_axes);
  }
  const std::string mode = call.opset() < 20
                               ? call.choice("mode", {"bilinear", "nearest", "bicubic"})
                               : call.choice("mode", {"linear", "nearest", "cubic"});
  const auto filter =
      mode == "nearest" ? std::nullopt : std::optional(Filter{mode.ends_with("cubic")});
  Builder &builder = call.builder();
  const Shape points = subshape(grid.shape(), 1, 1 + axes);
  const Array coordinates = reshape(grid, {x.extent(0), 1, element_count(points), axes});

  std::vector<Tap> taps = {{builder.filled(ElementType::i32, {}, 0),
                            builder.filled(grid.type(), {}, 1),
                            builder.filled(ElementType::boolean, {}, 1)}};
  for (int axis = 0; axis < axes; ++axis) {
    const Dim extent = x.extent(2 + axis);
    const Array coordinate = take(coordinates, Dim(axes - 1 - axis), -1);
    const std::vector<Tap> own = GridAxis(call, extent, grid.type()).taps(coordinate, filter);
    for (const Tap &outer : std::exchange(taps, {})) {
      for (const Tap &inner : own) {
        taps.push_back({outer.index * cast(whole(builder, extent), ElementType::i32) + inner.index,
                        outer.weight * inner.weight, outer.is_inside & inner.is_inside});
      }
    }
  }
  const Shape channels = subshape(x.shape(), 0, 2);
  const Array flat =
      reshape(widened(x), joined({channels, {element_count(subshape(x.shape(), 2, x.rank()))}}));
  const Shape shape = joined({channels, {element_count(points)}});
  Array sum = builder.filled(flat.type(), shape, 0);
  for (const Tap &tap : taps) {
    sum = sum + select(tap.is_inside, gather(flat, broadcast(tap.index, shape), 2) * tap.weight, 0);
  }
  return {reshape(cast(sum, x.type()), joined({channels, points}))};
}

// Each tap of each window is read between pixels, at an offset of its own.
Results import_deformable_convolution(Call &call) {
  Builder &builder = call.builder();
  const Array x = input_of_rank(call, 0, 4);
  const Array filters = input_of_rank(call, 1, 4);
  const Array offsets = widened(input_of_rank(call, 2, 4));
  const Window window = window_of(call);
  const Dim groups = call.integer("offset_group", 1);
  const Dim taps = filters.extent(2) * filters.extent(3);
  const Shape outputs = subshape(offsets.shape(), 2, 4);
  const Shape reads = joined({{x.extent(0), groups, 1, taps}, outputs});
  const Array pairs = reshape(offsets, joined({subshape(reads, 0, 4), {2}, outputs}));
  const Indices axes = axes_of(reads);

  // The two pixels along one axis, with the weight of each.
  const auto neighbours = [&](size_t axis) {
    const auto setting = [&](const auto &values, int otherwise) {
      return axis < values.size() ? Dim(values[axis]) : Dim(otherwise);
    };
    const Dim tap = axis == 0 ? axes[3] / filters.extent(3) : axes[3] % filters.extent(3);
    const Dim start = axes[4 + axis] * setting(window.strides, 1) - setting(window.before, 0) +
                      tap * setting(window.dilations, 1);
    const Array place =
        builder.iota(reads, start) + take(pairs, Dim(static_cast<int64_t>(axis)), 4);
    const Dim extent = x.extent(2 + static_cast<int>(axis));
    std::vector<Tap> found;
    for (const Array &source : {unary(Op::floor, place), unary(Op::floor, place) + 1}) {
      found.push_back({index_within(source, extent), Filter().weight(source - place),
                       less_equal(0, source) & less(source, whole(builder, extent))});
    }
    return found;
  };
  const Shape planes = {x.extent(0), groups, x.extent(1) / max(groups, 1)};
  const Array pixels = reshape(widened(x), joined({planes, {x.extent(2) * x.extent(3)}}));
  const Shape shape = joined({planes, {taps}, outputs});
  Array sum = builder.filled(pixels.type(), shape, 0);
  for (const Tap &down : neighbours(0)) {
    for (const Tap &across : neighbours(1)) {
      const Array index =
          down.index * cast(whole(builder, x.extent(3)), ElementType::i32) + across.index;
      const Array flat =
          reshape(broadcast(index, shape), joined({planes, {taps * element_count(outputs)}}));
      const Array term = reshape(gather(pixels, flat, 3), shape) * down.weight * across.weight;
      sum = sum + select(down.is_inside & across.is_inside, term, 0);
    }
  }
  sum = call.has_input(4) ? sum * reshape(call.input(4), reads) : sum;
  return {convolution(
      cast(reshape(sum, joined({{x.extent(0), x.extent(1) * taps}, outputs})), x.type()),
      reshape(filters, {filters.extent(0), filters.extent(1) * taps, 1, 1}),
      call.has_input(3) ? std::optional(call.input(3)) : std::nullopt, {},
      call.integer("group", 1))};
}

}  // namespace

Importers sampling_importers() {
  return {
      {"DeformConv", 19, 5, import_deformable_convolution},
      {"GridSample", 16, 2, import_grid_sample},
      {"Resize", 10, 4, import_resize},
      {"Upsample", 7, 2, import_resize},
  };
}

}  // namespace frit::onnx
