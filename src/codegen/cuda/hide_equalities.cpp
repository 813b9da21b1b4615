#include "codegen/cuda/hide_equalities.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;
using Halide::Expr;

class HideEqualities : public ir::IRMutator {
  using IRMutator::visit;

  Expr visit(const ir::EQ *op) override { return hidden(op); }
  Expr visit(const ir::NE *op) override { return hidden(op); }

  template <typename Comparison>
  Expr hidden(const Comparison *op) {
    const Halide::Type type = op->a.type();
    if (type.is_float() || type.is_bool() || ir::is_const_zero(op->a) || ir::is_const_zero(op->b)) {
      return IRMutator::visit(op);
    }
    const Expr difference = ir::Call::make(Halide::UInt(32, type.lanes()), "frit_difference",
                                           {mutate(op->a), mutate(op->b)}, ir::Call::PureExtern);
    return Comparison::make(difference, ir::make_zero(difference.type()));
  }
};

}  // namespace

ir::Stmt hide_equalities(const ir::Stmt &statement) {
  return HideEqualities().mutate(statement);
}

}  // namespace frit
