#include "codegen/cuda/shortcuts.h"

#include "generators/axes.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;

// If `value` is 1 + `function`(x), the call of that function.
const ir::Call *added_to_one(const Expr &value, const std::string &function) {
  const ir::Call *sum = ir::Call::as_intrinsic(value, {ir::Call::strict_add});
  const auto *call = sum && ir::is_const_one(sum->args[0]) ? sum->args[1].as<ir::Call>() : nullptr;
  return call != nullptr && call->name == function ? call : nullptr;
}

class Shortcuts : public ir::IRMutator {
  using IRMutator::visit;

  Expr visit(const ir::Call *op) override {
    const auto shortcut = [&](const char *name, const Expr &argument) {
      return ir::Call::make(op->type, name, {mutate(argument)}, ir::Call::PureExtern);
    };
    if (const ir::Call *erf = added_to_one(op, "erff")) {
      return shortcut("frit_one_plus_erf", erf->args[0]);
    }
    if (op->is_intrinsic(ir::Call::strict_div) && ir::is_const_one(op->args[0]) &&
        added_to_one(op->args[1], "expf") != nullptr) {
      return shortcut("frit_reciprocal", op->args[1]);
    }
    return IRMutator::visit(op);
  }
};

}  // namespace

ir::Stmt take_shortcuts(const ir::Stmt &statement) {
  return Shortcuts().mutate(statement);
}

}  // namespace frit
