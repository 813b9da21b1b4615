// Layers that slide a window over image(channel, positions..., batch).

#include "generators/arithmetic.h"
#include "generators/contraction.h"

namespace frit {
namespace {

using Extents = std::vector<Expr>;

// Each has one entry a position axis.
struct Window {
  Extents image;
  Extents taps;
  Extents strides;
  Extents dilations;
  Extents before;
};

Extents extents_of(const Halide::GeneratorInput<int[]> &input) {
  return {input.begin(), input.end()};
}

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

// What the window at `place`, which ends with the batch index, sees at `tap`.
Expr read_window(const Func &image, const Window &window, const Expr &channel,
                 const std::vector<Expr> &tap, const std::vector<Expr> &place,
                 const Expr &padding) {
  std::vector<Expr> indices = {channel};
  Expr is_inside = Halide::Internal::const_true();
  for (size_t axis = 0; axis < window.taps.size(); ++axis) {
    const Expr position = place[axis] * window.strides[axis] + tap[axis] * window.dilations[axis] -
                          window.before[axis];
    is_inside = is_inside && position >= 0 && position < window.image[axis];
    indices.push_back(Halide::clamp(position, 0, window.image[axis] - 1));
  }
  indices.push_back(place.back());
  return Halide::select(is_inside, image(indices), padding);
}

}  // namespace

// A matmul of patches by filters(filter, k), which gives result(filter, pixel). The pixels are all
// the places of the whole batch, and k runs over the channels of each tap in turn.
class Convolution : public Halide::Generator<Convolution> {
 public:
  GeneratorParam<int> groups{"groups", 1};
  Input<Func> image{"image"};
  Input<Func> filters{"filters"};
  Input<int> channels{"channels"};
  Input<int> columns{"columns"};  // that `filters` can be read at
  Input<int> pixels{"pixels"};
  Input<int[]> places{"places"};
  Input<int[]> extents{"extents"};
  Input<int[]> taps{"taps"};
  Input<int[]> strides{"strides"};
  Input<int[]> dilations{"dilations"};
  Input<int[]> before{"before"};
  Output<Func> result{"result"};

  void generate() {
    const Window window{extents_of(extents), extents_of(taps), extents_of(strides),
                        extents_of(dilations), extents_of(before)};
    const Expr zero = identity_of(Op::add, image.type());
    const Var filter("filter");
    const Var pixel("pixel");
    const auto patch = [&](const Expr &channel, const Expr &tap) {
      return read_window(image, window, channel, unflatten(tap, window.taps),
                         unflatten(pixel, extents_of(places)), zero);
    };

    if (groups == 1) {
      const Var k("k");
      Func patches("patches");
      patches(k, pixel) = patch(k % channels, k / channels);
      result(_) =
          contract(patches, filters, pixels, columns, channels * product_of(window.taps))(_);
      return;
    }

    // Filters of different groups share no patch, so this is no matmul.
    const Expr depth = channels / groups;
    const RDom step(0, depth, 0, product_of(window.taps));
    const Expr first = filter / (columns / groups) * depth;
    Func sum("sum");
    sum(filter, pixel) = zero;
    sum(filter, pixel) = multiply_add(sum(filter, pixel), patch(first + step.x, step.y),
                                      filters(filter, step.y * depth + step.x));
    result(filter, pixel) = settled(sum(filter, pixel));
  }
};

class Pool : public Halide::Generator<Pool> {
 public:
  GeneratorParam<std::string> combine{"combine", "maximum"};
  Input<Func> image{"image"};
  Input<int[]> extents{"extents"};
  Input<int[]> taps{"taps"};
  Input<int[]> strides{"strides"};
  Input<int[]> dilations{"dilations"};
  Input<int[]> before{"before"};
  Output<Func> result{"result"};

  void generate() {
    const Window window{extents_of(extents), extents_of(taps), extents_of(strides),
                        extents_of(dilations), extents_of(before)};
    const Op op = op_named(combine.value()).value();
    const Expr identity = identity_of(op, image.type());
    const std::vector<Var> axes = over({}, image.dimensions());
    const RDom tap(0, product_of(window.taps));
    const Expr element = read_window(image, window, axes[0], unflatten(tap, window.taps),
                                     {axes.begin() + 1, axes.end()}, identity);
    Func total("total");
    total(axes) = identity;
    total(axes) = frit::apply(op, {total(axes), element});
    result(_) = total(_);
  }
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::Convolution, convolution)
HALIDE_REGISTER_GENERATOR(frit::Pool, pool)
