#include "generators/arithmetic.h"
#include "generators/strict.h"

namespace frit {

// Any map op of the table. It ignores the operands that it has no use for.
class Pointwise : public Halide::Generator<Pointwise> {
 public:
  GeneratorParam<std::string> op{"op", "copy"};
  GeneratorParam<std::string> result_type{"result_type", "f32"};
  // Whether it is a minimum or maximum of floats whose `y` is never NaN, as in ReLU. That is one
  // instruction, but Halide does not fold the test for NaN of a constant.
  GeneratorParam<bool> is_clamp{"is_clamp", false};
  // Not an array, whose members would have to be of one type.
  Input<Func> x{"x"};
  Input<Func> y{"y"};
  Input<Func> z{"z"};
  Output<Func> result{"result"};

  void generate() {
    const Op which = op_named(op.value()).value();
    if (is_clamp) {
      result(_) = (which == Op::minimum ? strict::lesser : strict::greater)(y(_), x(_));
      return;
    }
    std::vector<Expr> operands = {x(_), y(_), z(_)};
    operands.resize(info_of(which).max_operands);
    result(_) = frit::apply(which, element_type_named(result_type.value()).value(), operands);
  }
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::Pointwise, pointwise)
