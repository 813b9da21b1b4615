// Layers that slide a window over image(channel, positions..., batch).

#include "generators/arithmetic.h"
#include "generators/contraction.h"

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
    std::vector<Expr> indices = {channel};
    Expr is_inside = Halide::Internal::const_true();
    for (size_t axis = 0; axis < taps.size(); ++axis) {
      const Expr position =
          place[axis] * strides[axis] + offsets[axis] * dilations[axis] - before[axis];
      is_inside = is_inside && position >= 0 && position < extents[axis];
      indices.push_back(Halide::clamp(position, 0, extents[axis] - 1));
    }
    indices.push_back(place.back());
    return Halide::select(is_inside, image(indices), padding);
  }
};

// A matmul of patches by filters(filter, k), which gives result(filter, pixel). The pixels are all
// the places of the whole batch, and k runs over the channels of each tap in turn.
class Convolution : public WindowLayer<Convolution> {
 public:
  GeneratorParam<int> groups{"groups", 1};
  Input<Func> filters{"filters"};
  Input<int> channels{"channels"};
  Input<int> columns{"columns"};  // that `filters` can be read at
  Input<int> pixels{"pixels"};
  Extents places{"places"};

  void generate() {
    const Expr zero = identity_of(Op::add, image.type());
    const Var filter("filter");
    const Var pixel("pixel");
    const std::vector<Expr> place = unflatten(pixel, places);

    if (groups == 1) {
      const Var k("k");
      Func patches("patches");
      patches(k, pixel) = read(k % channels, k / channels, place, zero);
      result(_) = contract(patches, filters, pixels, columns, channels * product_of(taps))(_);
      return;
    }

    // Filters of different groups share no patch, so this is no matmul.
    const Expr depth = channels / groups;
    const RDom step(0, depth, 0, product_of(taps));
    const Expr first = filter / (columns / groups) * depth;
    Func sum("sum");
    sum(filter, pixel) = zero;
    sum(filter, pixel) = multiply_add(sum(filter, pixel), read(first + step.x, step.y, place, zero),
                                      filters(filter, step.y * depth + step.x));
    result(filter, pixel) = settled(sum(filter, pixel));
  }
};

class Pool : public WindowLayer<Pool> {
 public:
  GeneratorParam<std::string> combine{"combine", "maximum"};

  void generate() {
    const Op op = op_named(combine.value()).value();
    const Expr identity = identity_of(op, image.type());
    const std::vector<Var> axes = over({}, image.dimensions());
    const RDom tap(0, product_of(taps));
    const Expr element = read(axes[0], tap, {axes.begin() + 1, axes.end()}, identity);
    Func total("total");
    total(axes) = identity;
    total(axes) = frit::apply(op, {total(axes), element});
    result(_) = total(_);
  }
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::Convolution, convolution)
HALIDE_REGISTER_GENERATOR(frit::Pool, pool)
