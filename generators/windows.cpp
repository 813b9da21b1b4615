#include "generators/windows.h"

#include "generators/arithmetic.h"
#include "generators/contraction.h"

namespace frit {

// An implicit GEMM of patches by filters.
class Convolution : public ConvolutionLayer<Convolution> {
 public:
  // Groups run in "lines" of pixels; as "products", which give result(filter, pixel, group); or
  // "direct", which gives result(filter, positions..., batch).
  GeneratorParam<std::string> grouping{"grouping", "lines"};
  GeneratorParam<int> depth_block{"depth_block", 0};
  GeneratorParam<bool> in_words{"in_words", false};
  GeneratorParam<bool> wide{"wide", false};

  void generate() {
    if (grouping.value() == "direct") {
      convolve_directly();
    } else if (groups == 1 || grouping.value() == "products") {
      multiply_patches();
    } else {
      convolve_groups();
    }
  }

 private:
  void multiply_patches() {
    const Var k("k");
    const bool has_one_tap = Halide::Internal::is_const_one(product_of(taps));
    const Expr depth = Halide::Internal::simplify(channels / groups.value());
    const Expr tap = has_one_tap ? 0 : k / depth;
    const Expr channel = has_one_tap ? k : k % depth;
    const int batch_axes = groups == 1 ? 0 : 1;
    const Expr group = groups == 1 ? Expr(0) : Var::implicit(0);
    Func patches("patches");
    patches(over({k, pixel_}, batch_axes)) =
        read(group * depth + channel, tap, unflatten(pixel_, places), zero());
    const Expr width = Halide::Internal::simplify(columns / groups.value());
    Func own = filters;
    if (groups > 1) {
      own = Func();
      own(over({filter_, k}, 1)) = filters(group * width + filter_, k);
    }
    result(_) = contract(patches, own, pixels, width, depth * product_of(taps),
                         {.depth_block = depth_block,
                          .marks_rows = marks_rows,
                          .in_words = in_words,
                          .is_wide = wide})(_);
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
    result(_) = optimization_barrier(total(_));
  }

  // Filters of different groups share no patch, so this is no matmul. A line is the pixels that
  // differ only in their place along the last axis.
  void convolve_groups() {
    const Var x("x");
    const Var line("line");
    runs_along_lines = true;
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
    lines(filter_, x, line) = optimization_barrier(sum(filter_, x, line));
    result(filter_, pixel_) = lines(filter_, pixel_ % length, pixel_ / length);
  }
};

class Pool : public WindowLayer<Pool> {
 public:
  GeneratorParam<std::string> combine{"combine", "maximum"};
  // If so, each "column" of the windows is combined first, once for all those that overlap in it.
  GeneratorParam<bool> by_columns{"by_columns", false};

  void generate() {
    const std::vector<Var> axes = over({}, image.dimensions());
    const Expr element =
        by_columns ? read_columns(axes) : read_window(axes[0], axes, taps_domain(1), identity());
    result(_) = combined("total", axes, element)(_);
  }

 private:
  Op op() const { return op_named(combine.value()).value(); }
  Expr identity() const { return identity_of(op(), image.type()); }

  Func combined(const std::string &role, const std::vector<Var> &axes, const Expr &element) const {
    Func total(role);
    total(axes) = identity();
    total(axes) = frit::apply(op(), {total(axes), element});
    return total;
  }

  Expr read_columns(const std::vector<Var> &axes) const {
    Halide::Region region;
    for (size_t axis = 1; axis < taps.size(); ++axis) {
      region.emplace_back(0, taps[axis]);
    }
    const RDom down(region);
    std::vector<Expr> place(axes.begin() + 1, axes.end());
    for (size_t axis = 1; axis < taps.size(); ++axis) {
      place[axis] =
          place[axis] * strides[axis] + down[static_cast<int>(axis) - 1] * dilations[axis];
    }
    Func window("window");
    window(axes) = combined("column", axes, read_padded(axes[0], place, identity()))(axes);

    const RDom along(0, taps[0]);
    std::vector<Expr> site(axes.begin(), axes.end());
    site[1] = site[1] * strides[0] + along * dilations[0];
    return window(site);
  }
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::Convolution, convolution)
HALIDE_REGISTER_GENERATOR(frit::Pool, pool)
