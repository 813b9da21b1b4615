// Layers that normalise each row. A Func named "row" is read more than once, and one named
// "statistic" has one value a row.

#include "generators/arithmetic.h"
#include "generators/fold.h"
#include "generators/strict.h"

namespace frit {
namespace {

Func row_of(const Expr &element, const Var &index) {
  Func row("row");
  row(index, _) = element;
  return row;
}

Func statistic_of(const Expr &value) {
  Func statistic("statistic");
  statistic(_) = value;
  return statistic;
}

Expr mean_of(const Func &terms, const Expr &length, int lanes) {
  return strict::divide(fold(terms, Op::add, length, lanes)(_), Halide::cast(terms.type(), length));
}

// Each element over the root of its row's mean square.
Expr over_root_mean_square(const Func &x, const Var &index, const Expr &length, int lanes,
                           double epsilon) {
  Func squares("squares");
  squares(index, _) = strict::multiply(x(index, _), x(index, _));
  const Expr mean = mean_of(squares, length, lanes);
  const Expr root = Halide::sqrt(strict::add(mean, like(mean, epsilon)));
  return strict::multiply(x(index, _), statistic_of(strict::divide(like(mean, 1), root))(_));
}

}  // namespace

class Softmax : public Halide::Generator<Softmax> {
 public:
  GeneratorParam<int> lanes{"lanes", 1};
  Input<Func> x{"x"};
  Input<int> length{"length"};
  Output<Func> result{"result"};

  void generate() {
    const Var index("index");
    const Func scores = row_of(x(index, _), index);
    const Expr shifted =
        strict::subtract(scores(index, _), fold(scores, Op::maximum, length, lanes)(_));
    const Func weights = row_of(frit::apply(Op::exp, {shifted}), index);
    const Expr total = fold(weights, Op::add, length, lanes)(_);
    const Func share = statistic_of(strict::divide(like(total, 1), total));
    result(index, _) = strict::multiply(weights(index, _), share(_));
  }
};

// In two passes: the mean of the squares less the square of the mean would cancel.
class LayerNorm : public Halide::Generator<LayerNorm> {
 public:
  GeneratorParam<int> lanes{"lanes", 1};
  GeneratorParam<double> epsilon{"epsilon", 1e-5};
  Input<Func> x{"x"};
  Input<int> length{"length"};
  Output<Func> result{"result"};

  void generate() {
    const Var index("index");
    const Func row = row_of(x(index, _), index);
    Func centred("centred");
    centred(index, _) =
        strict::subtract(row(index, _), statistic_of(mean_of(row, length, lanes))(_));
    result(index, _) = over_root_mean_square(centred, index, length, lanes, epsilon);
  }
};

class RmsNorm : public Halide::Generator<RmsNorm> {
 public:
  GeneratorParam<int> lanes{"lanes", 1};
  GeneratorParam<double> epsilon{"epsilon", 1e-5};
  Input<Func> x{"x"};
  Input<int> length{"length"};
  Output<Func> result{"result"};

  void generate() {
    const Var index("index");
    result(index, _) =
        over_root_mean_square(row_of(x(index, _), index), index, length, lanes, epsilon);
  }
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::Softmax, softmax)
HALIDE_REGISTER_GENERATOR(frit::LayerNorm, layer_norm)
HALIDE_REGISTER_GENERATOR(frit::RmsNorm, rms_norm)
