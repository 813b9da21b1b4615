// Layers that slide a window over image(channel, positions..., batch).

#include "generators/arithmetic.h"
#include "generators/contraction.h"
#include "generators/winograd.h"

namespace frit {
namespace {

// One entry a position axis.
using Extents = Halide::GeneratorInput<int[]>;

Expr product_of(const Extents &extents) {
  Expr product = 1;
  for (const Expr &extent : extents) {
    product *= extent;
  }
  return Halide::Internal::simplify(product);
}

// One index an extent, and then what is left.
std::vector<Expr> unflatten(Expr position, const Extents &extents) {
  std::vector<Expr> indices;
  for (const Expr &extent : extents) {
    indices.push_back(position % extent);
    position = position / extent;
  }
  indices.push_back(position);
  return indices;
}

}  // namespace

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
      is_inside = is_inside && position >= 0 && position < extents[axis];
      indices.push_back(is_padded ? Halide::clamp(position, 0, extents[axis] - 1) : position);
    }
    indices.push_back(place.back());
    return is_padded ? Halide::select(is_inside, image(indices), padding) : image(indices);
  }
};

// A matmul of patches by filters(filter, k), which gives result(filter, pixel). The pixels are all
// the places of the whole batch, and k runs over the channels of each tap in turn.
class Convolution : public WindowLayer<Convolution> {
 public:
  GeneratorParam<int> groups{"groups", 1};
  // Groups run in "lines" of pixels; as "products", which give result(filter, pixel, group); or
  // "direct", which gives result(filter, positions..., batch).
  GeneratorParam<std::string> grouping{"grouping", "lines"};
  GeneratorParam<int> depth_block{"depth_block", 0};
  GeneratorParam<bool> marks_rows{"marks_rows", false};
  GeneratorParam<bool> in_pairs{"in_pairs", false};
  GeneratorParam<int> winograd{"winograd", 0};        // as the op's attribute
  GeneratorParam<int> block_bands{"block_bands", 1};  // rows of Winograd's tiles in a block
  Input<Func> filters{"filters"};
  Input<int> channels{"channels"};
  Input<int> columns{"columns"};  // that `filters` can be read at
  Input<int> pixels{"pixels"};
  Extents places{"places"};

  void generate() {
    if (winograd != 0) {
      convolve_by_tiles();
    } else if (groups == 1 || grouping.value() == "products") {
      multiply_patches();
    } else if (grouping.value() == "direct") {
      convolve_directly();
    } else {
      convolve_groups();
    }
  }

 private:
  Expr zero() const { return identity_of(Op::add, image.type()); }

  void multiply_patches() {
    const Var k("k");
    const bool has_one_tap = Halide::Internal::is_const_one(product_of(taps));
    const Expr depth = Halide::Internal::simplify(channels / groups.value());
    Expr tap = has_one_tap ? 0 : k / depth;
    if (!has_one_tap && Halide::Internal::is_const(depth, depth_block * (in_pairs ? 2 : 1))) {
      // Or Halide joins this division to the next, and can no longer take it out of the inner loop.
      tap = settled(tap);
    }
    const int batch_axes = groups == 1 ? 0 : 1;
    const Expr group = groups == 1 ? Expr(0) : Var::implicit(0);
    Func patches("patches");
    patches(over({k, pixel_}, batch_axes)) =
        read(group * depth + (has_one_tap ? k : k % depth), tap, unflatten(pixel_, places), zero());
    const Expr width = Halide::Internal::simplify(columns / groups.value());
    Func own = filters;
    if (groups > 1) {
      own = Func();
      own(over({filter_, k}, 1)) = filters(group * width + filter_, k);
    }
    result(_) = contract(patches, own, pixels, width, depth * product_of(taps),
                         {depth_block, marks_rows, in_pairs})(_);
  }

  void convolve_directly() {
    const std::vector<Var> axes = over({}, image.dimensions());
    const Expr depth = Halide::Internal::simplify(channels / groups.value());
    const RDom tap = taps_domain(depth);
    const Expr channel = tap[tap.dimensions() - 1];
    Expr position = 0;
    for (size_t axis = taps.size(); axis-- > 0;) {
      position = position * taps[axis] + offset_along(tap, axis);
    }
    const Expr first = Halide::Internal::simplify(axes[0] / (columns / groups) * depth);
    Func total("total");
    total(axes) = zero();
    total(axes) = multiply_add(total(axes), read_window(first + channel, axes, tap, zero()),
                               filters(axes[0], position * depth + channel));
    result(_) = settled(total(_));
  }

  // Filters of different groups share no patch, so this is no matmul. A line is the pixels that
  // differ only in their place along the last axis.
  void convolve_groups() {
    const Var x("x");
    const Var line("line");
    const Expr length = places[0];
    std::vector<Expr> place = unflatten(line * length, places);
    place[0] = x;
    const Expr depth = channels / groups;
    const RDom step(0, taps[0], 0, depth, 0, product_of(taps) / taps[0]);
    const Expr tap = step.z * taps[0] + step.x;
    const Expr first = filter_ / (columns / groups) * depth;
    Func sum("sum");
    sum(filter_, x, line) = zero();
    sum(filter_, x, line) =
        multiply_add(sum(filter_, x, line), read(first + step.y, tap, place, zero()),
                     filters(filter_, tap * depth + step.y));
    Func lines("lines");
    lines(filter_, x, line) = settled(sum(filter_, x, line));
    result(filter_, pixel_) = lines(filter_, pixel_ % length, pixel_ / length);
  }

  // A band is one row of tiles, of any image of the batch.
  void convolve_by_tiles() {
    const int size = winograd;
    const Expr across = places[0] / size;
    const Expr down = places[1] / size;
    const Expr bands = pixels / (places[0] * size);
    const Var x("x");
    const Var y("y");
    const Var tile("tile");
    const Var block("block");
    const Expr band = within(block * block_bands + tile / across, bands);
    Func patches("patches");
    patches(filter_, x, y, tile, block) = read_padded(
        filter_, {tile % across * size + x, band % down * size + y, band / down}, zero());

    const Expr count = Halide::min(bands - Var::implicit(2) * block_bands, block_bands) * across;
    const Func tiles = convolve_tiles(Winograd(size), {patches, count, channels}, filters, columns,
                                      {.marks_rows = marks_rows});
    const Expr column = pixel_ % places[0];
    const Expr row = pixel_ / places[0];
    result(filter_, pixel_) =
        tiles(filter_, column % size, row % size, row / size % block_bands * across + column / size,
              row / size / block_bands);
  }

  Var filter_{"filter"};
  Var pixel_{"pixel"};
};

class Pool : public WindowLayer<Pool> {
 public:
  GeneratorParam<std::string> combine{"combine", "maximum"};

  void generate() {
    const Op op = op_named(combine.value()).value();
    const Expr identity = identity_of(op, image.type());
    const std::vector<Var> axes = over({}, image.dimensions());
    const Expr element = read_window(axes[0], axes, taps_domain(1), identity);
    Func total("total");
    total(axes) = identity;
    total(axes) = frit::apply(op, {total(axes), element});
    result(_) = total(_);
  }
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::Convolution, convolution)
HALIDE_REGISTER_GENERATOR(frit::Pool, pool)
