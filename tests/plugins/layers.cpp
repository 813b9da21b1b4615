// Layers of each class, and some that are wrong. test_user_layers.py has what each should give.

#include <frit/layer.h>

namespace {

using Halide::Func;
using Halide::Var;

const Var c("c");
const Var t("t");

template <typename Derived>
struct SameShape : frit::Layer<Derived> {
  Halide::GeneratorInput<Func> x{"x"};
  Halide::GeneratorOutput<Func> y{"y"};

  static frit::Shapes shapes(const frit::Shapes &inputs) { return {inputs[0]}; }
};

struct Function : SameShape<Function> {
  GeneratorParam<std::string> name{"which", ""};

  void generate() {
    const Expr v = x(_);
    const std::map<std::string, Expr> functions = {{"relu", max(v, 0)},
                                                   {"zero", v * 0},
                                                   {"cancel", (v + 1e6F) - 1e6F},
                                                   {"exp", exp(v)},
                                                   {"log", log(v)},
                                                   {"tanh", tanh(v)},
                                                   {"erf", erf(v)},
                                                   {"sigmoid", frit::sigmoid(v)},
                                                   {"atan", atan(v)},
                                                   {"abs", abs(v)},
                                                   {"clamp", clamp(v, -1, 1)},
                                                   {"step", select(v >= 0, 1.0F, 0.0F)},
                                                   {"nan", select(is_nan(v), 1.0F, 0.0F)}};
    y(_) = functions.at(name);
  }
};

// A scale for each channel, and a ramp along the other axis.
struct Tilt : SameShape<Tilt> {
  GeneratorParam<bool> rises{"rises", false};
  Input<Func> scale{"scale"};

  void generate() {
    const Expr ramp = cast<float>(rises ? Expr(t) : -t) / extent(x, 1);
    y(c, t) = x(c, t) * scale(c) + ramp;
  }
};

// Two outputs, one of them of another type.
struct Split : frit::Layer<Split> {
  Input<Func> x{"x"};
  Output<Func> whole{"whole"};
  Output<Func> rest{"rest"};

  static frit::Shapes shapes(const frit::Shapes &inputs) { return {inputs[0], inputs[0]}; }

  void generate() {
    whole(_) = cast<int>(floor(x(_)));
    rest(_) = x(_) - floor(x(_));
  }
};

// Sums a square window of the two innermost axes, with zeros around.
struct Box : SameShape<Box> {
  GeneratorParam<int> radius{"radius", 1};

  void generate() {
    const int reach = radius;
    const RDom tap(-reach, 2 * reach + 1, -reach, 2 * reach + 1);
    const Expr column = c + tap.x;
    const Expr row = t + tap.y;
    const Expr is_inside = column >= 0 && column < extent(x, 0) && row >= 0 && row < extent(x, 1);
    y(c, t, _) = sum(select(is_inside, x(column, row, _), 0));
  }
};

// Reads at indices that come from data.
struct Lookup : frit::Layer<Lookup> {
  Input<Func> table{"table"};
  Input<Func> places{"places"};
  Output<Func> y{"y"};

  static frit::Shapes shapes(const frit::Shapes &inputs) { return {inputs[1]}; }

  void generate() { y(_) = table(cast<int>(places(_))); }
};

struct Softmax : SameShape<Softmax> {
  void generate() {
    const RDom k(0, extent(x, 0));
    Func weights("weights");
    weights(c, _) = exp(x(c, _) - maximum(x(k, _)));
    y(c, _) = weights(c, _) / sum(weights(k, _));
  }
};

struct Length : frit::Layer<Length> {
  Input<Func> x{"x"};
  Output<Func> y{"y"};

  static frit::Shapes shapes(const frit::Shapes &inputs) {
    return {{inputs[0].begin(), inputs[0].end() - 1}};
  }

  void generate() {
    const RDom k(0, extent(x, 0));
    Func squares("squares");
    squares(_) += x(k, _) * x(k, _);
    y(_) = sqrt(squares(_));
  }
};

// A scan: each element is the mean of itself and the result before it.
struct Decay : SameShape<Decay> {
  void generate() {
    const RDom k(1, extent(x, 0) - 1);
    y(c, _) = x(c, _);
    y(k, _) = (y(k, _) + y(k - 1, _)) / 2;
  }
};

// Zeros around, in Halide's own idiom, and weights that are chosen by index.
struct Taps : SameShape<Taps> {
  void generate() {
    const Func padded = Halide::BoundaryConditions::constant_exterior(x, 0.0F, {{0, extent(x, 0)}});
    const RDom tap(0, 3);
    y(c, t) = sum(mux(tap, {1.0F, 2.0F, 3.0F}) * padded(c + tap - 1, t));
  }
};

// A scan and a fold, both down the columns.
struct Shares : SameShape<Shares> {
  void generate() {
    const RDom k(1, extent(x, 1) - 1);
    Func running;
    running(c, t) = x(c, t);
    running(c, k) += running(c, k - 1);
    const RDom all(0, extent(x, 1));
    y(c, t) = running(c, t) / sum(x(c, all));
  }
};

struct ReadsBuffer : SameShape<ReadsBuffer> {
  void generate() { y(c, t) = x(c, t) * Halide::Buffer<float>(40)(c); }
};

struct Difference : SameShape<Difference> {
  void generate() { y(c, t) = x(c, t) - x(c - 1, t); }

  static void cpu_schedule(frit::Group &group) { group.output().unroll(c, 7); }
};

struct WrongRank : SameShape<WrongRank> {
  void generate() { y(c) = x(c, 0); }
};

struct SchedulesItself : SameShape<SchedulesItself> {
  void generate() {
    y(c, t) = x(c, t);
    y.vectorize(c, 8);
  }
};

struct Crashes : SameShape<Crashes> {
  static void generate() { std::abort(); }
};

}  // namespace

FRIT_LAYER(Function, "test.Function")
FRIT_LAYER(Tilt, "test.Tilt")
FRIT_LAYER(Split, "test.Split")
FRIT_LAYER(Box, "test.Box")
FRIT_LAYER(Lookup, "test.Lookup")
FRIT_LAYER(Softmax, "test.Softmax")
FRIT_LAYER(Length, "test.Length")
FRIT_LAYER(Decay, "test.Decay")
FRIT_LAYER(Taps, "test.Taps")
FRIT_LAYER(Shares, "test.Shares")
FRIT_LAYER(ReadsBuffer, "test.ReadsBuffer")
FRIT_LAYER(Difference, "test.Difference")
FRIT_LAYER(WrongRank, "test.WrongRank")
FRIT_LAYER(SchedulesItself, "test.SchedulesItself")
FRIT_LAYER(Crashes, "test.Crashes")
