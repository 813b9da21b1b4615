// Layers that normalise each row. A Func named "row" is read more than once, and one named
// "statistic" has one value a row. The result is "finished".

#include "generators/arithmetic.h"
#include "generators/fold.h"
#include "generators/strict.h"
#include "generators/thread_fold.h"

namespace frit {

template <typename Layer>
class RowLayer : public Halide::Generator<Layer> {
 public:
  Halide::GeneratorParam<int> lanes{"lanes", 1};
  Halide::GeneratorParam<int> run{"run", 0};  // if not 0, the lanes are threads
  Halide::GeneratorParam<int> subgroup{"subgroup", 1};
  Halide::GeneratorInput<Func> x{"x"};
  Halide::GeneratorInput<int> length{"length"};

 protected:
  Func row_of(const Expr &element, const std::string &role = "row") const {
    Func row(role);
    row(index, _) = element;
    return row;
  }

  Expr finished(const Expr &element) const { return row_of(element, "finished")(index, _); }

  static Expr statistic_of(const Expr &value) {
    Func statistic("statistic");
    statistic(_) = value;
    return statistic(_);
  }

  Expr folded(const Func &terms, Op combine) const {
    return fold_in_order(terms, combine, length, {lanes, run, subgroup})(_);
  }

  Expr mean_of(const Func &terms) const {
    return strict::divide(folded(terms, Op::add), Halide::cast(terms.type(), length));
  }

  Expr divided(const Func &row, const Expr &divisor) const {
    return strict::multiply(row(index, _), statistic_of(strict::divide(like(divisor, 1), divisor)));
  }

  Expr over_root_mean_square(const Func &row, double epsilon) const {
    const Expr mean = mean_of(row_of(strict::multiply(row(index, _), row(index, _)), "squares"));
    return divided(row, Halide::sqrt(strict::add(mean, like(mean, epsilon))));
  }

  Var index{"index"};
};

class Softmax : public RowLayer<Softmax> {
 public:
  GeneratorParam<bool> gives_log{"log", false};
  Output<Func> result{"result"};

  void generate() {
    const Func scores = row_of(x(index, _));
    // A NaN comes through its own weight, whatever the peak is.
    const Expr peak = run == 0 ? peak_of(scores, length, lanes)(_) : folded(scores, Op::maximum);
    const Expr shifted = strict::subtract(scores(index, _), peak);
    const Func weights = row_of(frit::apply(Op::exp, {shifted}), gives_log ? "weights" : "row");
    const Expr total = folded(weights, Op::add);
    result(index, _) =
        finished(gives_log ? strict::subtract(shifted, statistic_of(frit::apply(Op::log, {total})))
                           : divided(weights, total));
  }
};

// In two passes: the mean of the squares less the square of the mean would cancel.
class LayerNorm : public RowLayer<LayerNorm> {
 public:
  GeneratorParam<double> epsilon{"epsilon", 1e-5};
  Output<Func> result{"result"};

  void generate() {
    const Func row = row_of(x(index, _));
    const Expr centred = strict::subtract(row(index, _), statistic_of(mean_of(row)));
    result(index, _) = finished(over_root_mean_square(row_of(centred, "centred"), epsilon));
  }
};

class RmsNorm : public RowLayer<RmsNorm> {
 public:
  GeneratorParam<double> epsilon{"epsilon", 1e-5};
  Output<Func> result{"result"};

  void generate() {
    result(index, _) = finished(over_root_mean_square(row_of(x(index, _)), epsilon));
  }
};

// `x` is the gradient of a norm's result, `normed`.
class NormGradient : public RowLayer<NormGradient> {
 public:
  GeneratorParam<bool> centred{"centred", true};
  Input<Func> normed{"normed"};
  Output<Func> result{"result"};

  void generate() {
    const Func gradient = row_of(x(index, _));
    const Func row = row_of(normed(index, _));
    const Func products = row_of(strict::multiply(gradient(index, _), row(index, _)), "products");
    const Expr along = strict::multiply(row(index, _), statistic_of(mean_of(products)));
    const Expr rest = strict::subtract(gradient(index, _), along);
    result(index, _) =
        finished(centred ? strict::subtract(rest, statistic_of(mean_of(gradient))) : rest);
  }
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::Softmax, softmax)
HALIDE_REGISTER_GENERATOR(frit::LayerNorm, layer_norm)
HALIDE_REGISTER_GENERATOR(frit::RmsNorm, rms_norm)
HALIDE_REGISTER_GENERATOR(frit::NormGradient, norm_gradient)
