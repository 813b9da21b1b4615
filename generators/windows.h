#pragma once

#include <Halide.h>

#include <vector>

#include "generators/arithmetic.h"

// What the layers that slide a window over image(channel, positions..., batch) share.

namespace frit {

// One entry a position axis.
using Extents = Halide::GeneratorInput<int[]>;

inline Expr product_of(const Extents &extents) {
  Expr product = 1;
  for (const Expr &extent : extents) {
    product *= extent;
  }
  return Halide::Internal::simplify(product);
}

// One index an extent, and then what is left.
inline std::vector<Expr> unflatten(Expr position, const Extents &extents) {
  std::vector<Expr> indices;
  for (const Expr &extent : extents) {
    indices.push_back(position % extent);
    position = position / extent;
  }
  indices.push_back(position);
  return indices;
}

template <typename Layer>
class WindowLayer : public Halide::Generator<Layer> {
 public:
  Halide::GeneratorParam<bool> is_padded{"is_padded", true};
  // The position axis whose taps a direct sum goes through first.
  Halide::GeneratorParam<int> first_axis{"first_axis", 0};
  Halide::GeneratorInput<Func> image{"image"};
  Extents extents{"extents"};
  Extents taps{"taps"};
  Extents strides{"strides"};
  Extents dilations{"dilations"};
  Extents before{"before"};
  Halide::GeneratorOutput<Func> result{"result"};

 protected:
  // What the window at `place`, which ends with the batch index, sees at one of its taps.
  Expr read(const Expr &channel, const Expr &tap, const std::vector<Expr> &place,
            const Expr &padding) const {
    const std::vector<Expr> offsets = unflatten(tap, taps);
    std::vector<Expr> corner;
    for (size_t axis = 0; axis < taps.size(); ++axis) {
      corner.push_back(place[axis] * strides[axis] + offsets[axis] * dilations[axis]);
    }
    corner.push_back(place.back());
    return read_padded(channel, corner, padding);
  }

  // One RVar a position axis, from `first_axis` on, and then one of `depth` steps.
  RDom taps_domain(const Expr &depth) const {
    Halide::Region region;
    for (size_t step = 0; step < taps.size(); ++step) {
      region.emplace_back(0, taps[(first_axis + step) % taps.size()]);
    }
    region.emplace_back(0, depth);
    return RDom(region);
  }

  Expr offset_along(const RDom &tap, size_t axis) const {
    return tap[static_cast<int>((axis + taps.size() - first_axis) % taps.size())];
  }

  // What the result's element `axes` sees at `tap`, by way of the padded image ("window").
  Expr read_window(const Expr &channel, const std::vector<Var> &axes, const RDom &tap,
                   const Expr &padding) const {
    Func window("window");
    window(axes) = read_padded(axes[0], {axes.begin() + 1, axes.end()}, padding);
    std::vector<Expr> place = {channel};
    for (size_t axis = 0; axis < taps.size(); ++axis) {
      place.push_back(axes[axis + 1] * strides[axis] + offset_along(tap, axis) * dilations[axis]);
    }
    place.emplace_back(axes.back());
    return window(place);
  }

  // `place` counts from the start of the padding.
  Expr read_padded(const Expr &channel, const std::vector<Expr> &place, const Expr &padding) const {
    std::vector<Expr> indices = {channel};
    Expr is_inside = Halide::Internal::const_true();
    for (size_t axis = 0; axis < taps.size(); ++axis) {
      const Expr position = place[axis] - before[axis];
      is_inside = is_inside &&
                  (axis > 0 && runs_along_lines
                       ? Halide::cast<uint32_t>(position) < Halide::cast<uint32_t>(extents[axis])
                       : position >= 0 && position < extents[axis]);
      indices.push_back(is_padded ? Halide::clamp(position, 0, extents[axis] - 1) : position);
    }
    indices.push_back(place.back());
    return is_padded ? Halide::select(is_inside, image(indices), padding) : image(indices);
  }

  // Halide joins like tests of two axes, and then cannot drop those that a line's pixels all pass.
  bool runs_along_lines = false;
};

// The inputs of every algorithm for a convolution by filters(filter, k), which gives
// result(filter, pixel). The pixels are all the places of the whole batch, and k runs over the
// channels of each tap in turn.
template <typename Layer>
class ConvolutionLayer : public WindowLayer<Layer> {
 public:
  Halide::GeneratorParam<int> groups{"groups", 1};
  Halide::GeneratorParam<bool> marks_rows{"marks_rows", false};
  Halide::GeneratorInput<Func> filters{"filters"};
  Halide::GeneratorInput<int> channels{"channels"};
  Halide::GeneratorInput<int> columns{"columns"};  // that `filters` can be read at
  Halide::GeneratorInput<int> pixels{"pixels"};
  Extents places{"places"};

 protected:
  Expr zero() const { return identity_of(Op::add, this->image.type()); }

  Var filter_{"filter"};
  Var pixel_{"pixel"};
};

}  // namespace frit
