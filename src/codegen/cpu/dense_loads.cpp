#include "codegen/cpu/dense_loads.h"

#include "generators/axes.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;

// Drops the clamps of ramps from an index, and collects when that changes nothing.
class Unclamp : public ir::IRMutator {
 public:
  explicit Unclamp(const ir::Scope<Expr> &vectors) : vectors_(vectors) {}

  const Expr &condition() const { return condition_; }

 private:
  using IRMutator::visit;

  Expr visit(const ir::Variable *op) override {
    const Expr *value = vectors_.find(op->name);
    return value == nullptr ? Expr(op) : mutate(*value);
  }

  Expr visit(const ir::Load *op) override { return op; }
  Expr visit(const ir::Min *op) override { return unclamp(op, /*is_upper=*/true); }
  Expr visit(const ir::Max *op) override { return unclamp(op, /*is_upper=*/false); }

  template <typename Clamp>
  Expr unclamp(const Clamp *op, bool is_upper) {
    if (op->type.is_scalar()) {
      return op;
    }
    Expr index = ir::simplify(mutate(op->a));
    Expr bound = ir::simplify(mutate(op->b));
    if (index.as<ir::Broadcast>() != nullptr) {
      std::swap(index, bound);
    }
    const auto *ramp = index.as<ir::Ramp>();
    const auto *limit = bound.as<ir::Broadcast>();
    if (ramp == nullptr || limit == nullptr || !ir::is_const_one(ramp->stride)) {
      return op;
    }
    condition_ = condition_ && (is_upper ? ramp->base + (ramp->lanes - 1) <= limit->value
                                         : ramp->base >= limit->value);
    return index;
  }

  const ir::Scope<Expr> &vectors_;
  Expr condition_ = ir::const_true();
};

// A load that is masked or never reached may span negative indices. If Halide can see that it
// does, its alias analysis stops with an internal error.
Expr hide_constant_start(const Expr &expression) {
  const auto *load = expression.as<ir::Load>();
  const auto *ramp = load->index.as<ir::Ramp>();
  if (ramp == nullptr || ramp->base.type().is_vector() || !ir::is_const(load->index) ||
      ir::can_prove(Halide::min(ramp->base, ramp->base + ramp->stride * ramp->lanes) >= 0)) {
    return expression;
  }
  const std::string name = ir::unique_name('s');
  const Expr index =
      ir::Ramp::make(ir::Variable::make(ramp->base.type(), name), ramp->stride, ramp->lanes);
  return ir::Let::make(
      name, ramp->base,
      ir::Load::make(load->type, load->name, index, load->image, load->param, load->predicate, {}));
}

class Densify : public ir::IRMutator {
  using IRMutator::visit;

  template <typename Binding>
  auto visit_let(const Binding *op) {
    const bool is_index = op->value.type().is_vector() && op->value.type().is_int();
    const ir::ScopedBinding<Expr> binding(is_index, vectors_, op->name, op->value);
    return IRMutator::visit(op);
  }

  Expr visit(const ir::Let *op) override { return visit_let(op); }
  ir::Stmt visit(const ir::LetStmt *op) override { return visit_let(op); }

  Expr visit(const ir::Load *op) override {
    Expr gather = IRMutator::visit(op);
    if (op->type.is_scalar() || op->index.as<ir::Ramp>() != nullptr) {
      return hide_constant_start(gather);
    }
    Unclamp unclamp(vectors_);
    const Expr index = ir::simplify(unclamp.mutate(op->index));
    const auto *ramp = index.as<ir::Ramp>();
    if (ramp == nullptr || !ir::is_const_one(ramp->stride) || !ir::is_pure(index)) {
      return gather;
    }
    const Expr dense = hide_constant_start(
        ir::Load::make(op->type, op->name, index, op->image, op->param, mutate(op->predicate), {}));
    const Expr condition = ir::Broadcast::make(ir::simplify(unclamp.condition()), op->type.lanes());
    return ir::Call::make(op->type, ir::Call::if_then_else, {condition, dense, gather},
                          ir::Call::PureIntrinsic);
  }

  ir::Scope<Expr> vectors_;
};

}  // namespace

ir::Stmt densify_clamped_loads(const ir::Stmt &statement) {
  return Densify().mutate(statement);
}

}  // namespace frit
