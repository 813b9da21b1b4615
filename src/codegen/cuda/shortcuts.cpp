#include "codegen/cuda/shortcuts.h"

#include "generators/axes.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;

class Shortcuts : public ir::IRMutator {
  using IRMutator::visit;

  Expr visit(const ir::Call *op) override {
    if (op->is_intrinsic(ir::Call::strict_add) && ir::is_const_one(op->args[0])) {
      if (const auto *inner = op->args[1].as<ir::Call>(); inner && inner->name == "erff") {
        return ir::Call::make(op->type, "frit_one_plus_erf", {mutate(inner->args[0])},
                              ir::Call::PureExtern);
      }
    }
    return IRMutator::visit(op);
  }
};

}  // namespace

ir::Stmt take_shortcuts(const ir::Stmt &statement) {
  return Shortcuts().mutate(statement);
}

}  // namespace frit
