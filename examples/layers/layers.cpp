// Two layers that Frit does not have: an activation and a stencil.

#include <frit/layer.h>

struct Snake : frit::Layer<Snake> {
  GeneratorParam<float> alpha{"alpha", 1};
  Input<Func> x{"x"};
  Output<Func> y{"y"};

  static frit::Shapes shapes(const frit::Shapes &inputs) { return {inputs[0]}; }

  void generate() {
    const Expr wave = sin(alpha * x(_));
    y(_) = x(_) + wave * wave / alpha;
  }
};
FRIT_LAYER(Snake, "acme.Snake")

// Smooths [..., time, channels] along time.
struct Smooth : frit::Layer<Smooth> {
  Input<Func> x{"x"};
  Output<Func> y{"y"};

  static frit::Shapes shapes(const frit::Shapes &inputs) {
    if (inputs[0].size() < 2) {
      throw std::invalid_argument("it needs [..., time, channels]");
    }
    return {inputs[0]};
  }

  void generate() {
    const Var c("c");
    const Var t("t");
    y(c, t, _) = (x(c, t - 1, _) + 2 * x(c, t, _) + x(c, t + 1, _)) / 4;
  }
};
FRIT_LAYER(Smooth, "acme.Smooth")
