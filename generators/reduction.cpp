#include "generators/arithmetic.h"
#include "generators/thread_fold.h"

namespace frit {

class Reduce : public Halide::Generator<Reduce> {
 public:
  GeneratorParam<std::string> combine{"combine", "add"};
  GeneratorParam<int> lanes{"lanes", 1};
  GeneratorParam<int> run{"run", 0};  // if not 0, the lanes are a GPU's threads
  Input<Func> x{"x"};
  Input<int> length{"length"};
  Output<Func> result{"result"};

  void generate() {
    result(_) = fold_in_order(x, op_named(combine.value()).value(), length, lanes, run)(_);
  }
};

class Scan : public Halide::Generator<Scan> {
 public:
  GeneratorParam<std::string> combine{"combine", "add"};
  Input<Func> x{"x"};
  Input<int> length{"length"};
  Output<Func> result{"result"};

  void generate() {
    result(over({Var("index")}, x.dimensions() - 1)) = Halide::undef(x.type());
    const RDom step(0, length);
    const Expr before = result(max(step - 1, 0), _);
    const Expr combined = frit::apply(op_named(combine.value()).value(), {before, x(step, _)});
    result(step, _) = select(step == 0, x(step, _), combined);
  }
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::Reduce, reduce)
HALIDE_REGISTER_GENERATOR(frit::Scan, scan)
