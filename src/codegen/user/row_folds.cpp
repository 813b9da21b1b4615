#include "codegen/user/row_folds.h"

#include "codegen/find_nodes.h"
#include "generators/arithmetic.h"
#include "generators/thread_fold.h"
#include "schedules/loops/footprint.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;

bool calls(const Expr &expression, const Func &func) {
  return has_call(expression, func.name());
}

bool are_own_axes(const std::vector<Expr> &indices, const Func &func) {
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    const auto *variable = indices[axis].as<ir::Variable>();
    if (variable == nullptr || variable->name != func.args()[axis].name()) {
      return false;
    }
  }
  return true;
}

// The other operand, if `value` is an `Operation` of the Func's own element and something else.
template <typename Operation>
Expr term_of(const Expr &value, const Func &func) {
  const auto *op = value.as<Operation>();
  if (op == nullptr) {
    return {};
  }
  const bool is_left = calls(op->a, func);
  const auto *own = (is_left ? op->a : op->b).template as<ir::Call>();
  const Expr term = is_left ? op->b : op->a;
  const bool is_plain = own != nullptr && own->name == func.name() &&
                        are_own_axes(own->args, func) && !calls(term, func);
  return is_plain ? term : Expr();
}

Func refolded(const Func &func, const PlainFold &plain, const FoldOrder &order) {
  const Var index;
  std::vector<Var> axes = func.args();
  axes.insert(axes.begin(), index);
  Func terms;
  terms(axes) = ir::substitute(plain.step.var, index + plain.step.min, plain.term);
  Func result;
  result(func.args()) = frit::apply(
      plain.combine,
      {func.value(), fold_in_order(terms, plain.combine, plain.step.extent, order)(func.args())});
  return result;
}

}  // namespace

std::optional<PlainFold> plain_fold_of(const Func &func) {
  if (func.outputs() != 1 || func.num_update_definitions() != 1 || func.type().is_bool()) {
    return std::nullopt;
  }
  const ir::Definition update = func.function().update();
  if (update.schedule().rvars().size() != 1 || !ir::is_const_one(update.predicate()) ||
      !are_own_axes(update.args(), func)) {
    return std::nullopt;
  }
  const Expr value = ir::substitute_in_all_lets(update.values()[0]);
  for (const auto &[combine, term] : {std::pair(Op::add, term_of<ir::Add>(value, func)),
                                      std::pair(Op::multiply, term_of<ir::Mul>(value, func)),
                                      std::pair(Op::minimum, term_of<ir::Min>(value, func)),
                                      std::pair(Op::maximum, term_of<ir::Max>(value, func))}) {
    if (term.defined()) {
      return PlainFold{combine, ir::common_subexpression_elimination(term),
                       update.schedule().rvars()[0]};
    }
  }
  return std::nullopt;
}

void use_frit_folds(const Func &output, const FoldOrder &order) {
  const std::vector<Func> funcs = funcs_behind(output);
  for (size_t index = 0; index < funcs.size(); ++index) {
    if (const auto plain = plain_fold_of(funcs[index])) {
      const Func own = refolded(funcs[index], *plain, order);
      for (size_t later = index + 1; later < funcs.size(); ++later) {
        funcs[later].function().substitute_calls(funcs[index].function(), own.function());
      }
    }
  }
}

}  // namespace frit
