#include "generators/check.h"

#include "generators/arithmetic.h"

namespace frit {

Expr report_unless(const Expr &is_valid, Fault fault) {
  using Halide::Internal::Call;
  // Not pure, so that Halide runs it for no lane that is masked off.
  return Call::make(Halide::Int(32), intrinsic::check, {is_valid, static_cast<int>(fault)},
                    Call::Extern);
}

class Check : public Halide::Generator<Check> {
 public:
  GeneratorParam<std::string> fault{"fault", "assertion"};
  Input<Func> x{"x"};
  Input<Func> is_valid{"is_valid"};
  Input<bool> is_empty{"is_empty"};
  Output<Func> result{"result"};

  void generate() {
    const Expr zero = report_unless(is_valid(_) || is_empty, fault_named(fault.value()));
    result(_) = frit::apply(Op::select, {zero == 0, x(_), Halide::Internal::make_zero(x.type())});
  }
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::Check, check)
