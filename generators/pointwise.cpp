#include "generators/arithmetic.h"

namespace frit {

// Any map op of the table. It ignores the operands that it has no use for.
class Pointwise : public Halide::Generator<Pointwise> {
 public:
  GeneratorParam<std::string> op{"op", "copy"};
  GeneratorParam<std::string> result_type{"result_type", "f32"};
  // Not an array, whose members would have to be of one type.
  Input<Func> x{"x"};
  Input<Func> y{"y"};
  Input<Func> z{"z"};
  Output<Func> result{"result"};

  void generate() {
    const Op which = op_named(op.value()).value();
    std::vector<Expr> operands = {x(_), y(_), z(_)};
    operands.resize(info_of(which).max_operands);
    result(_) = frit::apply(which, element_type_named(result_type.value()).value(), operands);
  }
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::Pointwise, pointwise)
