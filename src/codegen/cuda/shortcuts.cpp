#include "codegen/cuda/shortcuts.h"

#include <algorithm>
#include <cmath>

#include "codegen/find_nodes.h"
#include "generators/arithmetic.h"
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

bool compares(const Expr &condition, ir::Call::IntrinsicOp op, const Expr &left,
              const Expr &right) {
  const ir::Call *call = ir::Call::as_intrinsic(condition, {op});
  return call != nullptr && ir::graph_equal(call->args[0], left) &&
         ir::graph_equal(call->args[1], right);
}

bool is_moderate_constant(const Expr &value) {
  const double size = std::abs(ir::as_const_float(value).value_or(0));
  return value.type().element_of() == Halide::Float(32) && size >= 1 && size < 1e12;
}

bool reads_what_is_stored(const Expr &value, const ir::Stmt &body) {
  const auto stores = find_nodes<ir::Store>(body);
  return std::ranges::any_of(find_nodes<ir::Load>(value), [&](const ir::Load *load) {
    return std::ranges::count(stores, load->name, &ir::Store::name) > 0;
  });
}

class Shortcuts : public ir::IRMutator {
  using IRMutator::visit;

  // Halide leaves a condition on a loaded value in the innermost loop, even if it is the same
  // there.
  ir::Stmt visit(const ir::For *op) override {
    const auto *branch = op->body.as<ir::IfThenElse>();
    if (branch == nullptr || branch->else_case.defined() || op->for_type != ir::ForType::Serial ||
        !ir::is_positive_const(op->extent) || ir::expr_uses_var(branch->condition, op->name) ||
        reads_what_is_stored(branch->condition, op->body)) {
      return IRMutator::visit(op);
    }
    return mutate(ir::IfThenElse::make(
        branch->condition, ir::For::make(op->name, op->min, op->extent, op->for_type,
                                         op->partition_policy, op->device_api, branch->then_case)));
  }

  // A minimum or a maximum that passes NaN on is one instruction.
  Expr visit(const ir::Select *op) override {
    const Expr &x = op->false_value;
    const Expr &y = op->true_value;
    const auto bound = ir::as_const_float(y);
    const auto *either = op->condition.as<ir::Or>();
    const auto *is_nan = either == nullptr ? nullptr : either->b.as<ir::Not>();
    const bool passes_nan = is_nan != nullptr ? compares(is_nan->a, ir::Call::strict_eq, y, y)
                                              : bound && !std::isnan(*bound);
    if (passes_nan && op->type.element_of() == Halide::Float(32)) {
      const Expr &order = is_nan != nullptr ? either->a : op->condition;
      const bool is_maximum = compares(order, ir::Call::strict_lt, x, y);
      if (is_maximum || compares(order, ir::Call::strict_lt, y, x)) {
        return ir::Call::make(op->type, is_maximum ? "frit_maximum" : "frit_minimum",
                              {mutate(x), mutate(y)}, ir::Call::PureExtern);
      }
    }
    return IRMutator::visit(op);
  }

  Expr visit(const ir::Call *op) override {
    const auto shortcut = [&](const char *name, const Expr &argument) {
      return ir::Call::make(op->type, name, {mutate(argument)}, ir::Call::PureExtern);
    };
    if (const ir::Call *erf = added_to_one(op, "erff")) {
      return shortcut("frit_one_plus_erf", erf->args[0]);
    }
    if (const ir::Call *tanh = added_to_one(op, "tanhf")) {
      return shortcut("frit_one_plus_tanh", tanh->args[0]);
    }
    if (op->is_intrinsic(ir::Call::strict_div) && ir::is_const_one(op->args[0])) {
      if (const ir::Call *exp = added_to_one(op->args[1], "expf")) {
        return ir::Call::as_intrinsic(exp->args[0], {ir::Call::strict_mul}) != nullptr
                   ? shortcut("frit_over_one_plus_exp", exp->args[0])
                   : shortcut("frit_reciprocal", op->args[1]);
      }
    }
    if (op->is_intrinsic(ir::Call::strict_div) && is_moderate_constant(op->args[1])) {
      return ir::Call::make(op->type, "frit_over_constant", {mutate(op->args[0]), op->args[1]},
                            ir::Call::PureExtern);
    }
    if (op->name == intrinsic::widen(ElementType::bf16)) {
      const auto *bits = op->args[0].as<ir::Call>();
      if (bits != nullptr && bits->name == intrinsic::narrow(ElementType::bf16)) {
        return shortcut("frit_round_bf16", bits->args[0]);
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
