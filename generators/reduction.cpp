#include "generators/arithmetic.h"
#include "generators/thread_fold.h"

namespace frit {

class Reduce : public Halide::Generator<Reduce> {
 public:
  GeneratorParam<std::string> combine{"combine", "add"};
  GeneratorParam<int> lanes{"lanes", 1};
  GeneratorParam<int> run{"run", 0};  // if not 0, the lanes are threads
  GeneratorParam<int> subgroup{"subgroup", 1};
  Input<Func> x{"x"};
  Input<int> length{"length"};
  Output<Func> result{"result"};

  void generate() {
    result(_) =
        fold_in_order(x, op_named(combine.value()).value(), length, {lanes, run, subgroup})(_);
  }
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::Reduce, reduce)
