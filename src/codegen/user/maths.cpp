#include "codegen/user/maths.h"

#include <cmath>

#include "codegen/user/instance.h"
#include "generators/arithmetic.h"
#include "generators/strict.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;

// Halide calls a function of floats NAME_f32 or NAME_f64.
Expr function_of_floats(const ir::Call &call, const std::string &name) {
  const std::vector<Expr> &arguments = call.args;
  if (name == "nan" || name == "inf" || name == "neg_inf") {
    return ir::make_const(call.type, name == "nan" ? NAN : name == "inf" ? HUGE_VAL : -HUGE_VAL);
  }
  const Expr &x = arguments.at(0);
  if (name == "is_nan") {
    return strict::is_nan(x);
  }
  if (name == "is_inf" || name == "is_finite") {
    const auto compare = name == "is_inf" ? strict::equal : strict::less;
    return compare(strict::magnitude(x), like(x, HUGE_VAL));
  }
  if (name == "fast_inverse" || name == "fast_inverse_sqrt") {
    return strict::divide(like(x, 1), name == "fast_inverse" ? x : Halide::sqrt(x));
  }
  if (const auto op = op_named(name == "pow" ? "power" : name)) {
    return frit::apply(*op, arguments);
  }
  return ir::Call::make(call.type, call.type.bits() == 32 ? name + "f" : name, arguments,
                        ir::Call::PureExtern);
}

class FritMaths : public ir::IRGraphMutator {
  using IRGraphMutator::visit;

  template <typename Operation>
  Expr binary(const Operation *op, Op own, bool swaps = false) {
    if (!op->a.type().is_float()) {
      return IRGraphMutator::visit(op);
    }
    return frit::apply(own, {mutate(swaps ? op->b : op->a), mutate(swaps ? op->a : op->b)});
  }

  Expr visit(const ir::Add *op) override { return binary(op, Op::add); }
  Expr visit(const ir::Sub *op) override { return binary(op, Op::subtract); }
  Expr visit(const ir::Mul *op) override { return binary(op, Op::multiply); }
  Expr visit(const ir::Div *op) override { return binary(op, Op::divide); }
  Expr visit(const ir::Min *op) override { return binary(op, Op::minimum); }
  Expr visit(const ir::Max *op) override { return binary(op, Op::maximum); }
  Expr visit(const ir::EQ *op) override { return binary(op, Op::equal); }
  Expr visit(const ir::LT *op) override { return binary(op, Op::less); }
  Expr visit(const ir::LE *op) override { return binary(op, Op::less_equal); }
  Expr visit(const ir::GT *op) override { return binary(op, Op::less, /*swaps=*/true); }
  Expr visit(const ir::GE *op) override { return binary(op, Op::less_equal, /*swaps=*/true); }

  Expr visit(const ir::NE *op) override {
    return op->a.type().is_float() ? !binary(op, Op::equal) : IRGraphMutator::visit(op);
  }

  Expr visit(const ir::Mod *op) override {
    return op->type.is_float() ? mutate(op->a - op->b * Halide::floor(op->a / op->b))
                               : IRGraphMutator::visit(op);
  }

  Expr visit(const ir::Select *op) override {
    if (!op->type.is_float()) {
      return IRGraphMutator::visit(op);
    }
    return frit::apply(Op::select,
                       {mutate(op->condition), mutate(op->true_value), mutate(op->false_value)});
  }

  // Halide's own is undefined for NaN and out of range, which no clamp of an index would mend.
  Expr visit(const ir::Cast *op) override {
    if (!op->value.type().is_float() || op->type.is_float()) {
      return IRGraphMutator::visit(op);
    }
    return frit::apply(Op::cast, element_type_of(op->type), {mutate(op->value)});
  }

  Expr visit(const ir::Call *op) override {
    const bool is_real = op->type.is_float();
    if (op->is_intrinsic(ir::Call::mux)) {
      return mutate(ir::lower_mux(op));
    }
    if (is_real && op->is_intrinsic(ir::Call::lerp)) {
      return mutate(op->args[0] +
                    (op->args[1] - op->args[0]) * Halide::cast(op->type, op->args[2]));
    }
    if (is_real && op->is_intrinsic({ir::Call::abs, ir::Call::absd})) {
      return strict::magnitude(
          mutate(op->args.size() == 1 ? op->args[0] : op->args[0] - op->args[1]));
    }
    Expr result = IRGraphMutator::visit(op);
    if (op->is_extern() && (op->name.ends_with("_f32") || op->name.ends_with("_f64"))) {
      return function_of_floats(*result.as<ir::Call>(), op->name.substr(0, op->name.size() - 4));
    }
    return result;
  }
};

class EachExpression : public ir::IRMutator {
 public:
  using IRMutator::mutate;
  Expr mutate(const Expr &expression) override {
    return expression.defined() ? with_frit_maths(expression) : expression;
  }
};

}  // namespace

Expr with_frit_maths(const Expr &expression) {
  return ir::common_subexpression_elimination(FritMaths().mutate(expression));
}

void use_frit_maths(const Func &func) {
  EachExpression mutator;
  func.function().mutate(&mutator);
}

namespace api {

Halide::Expr erf(const Halide::Expr &x) {
  return frit::apply(Op::erf, {x.type().is_float() ? x : Halide::cast<float>(x)});
}

Halide::Expr sigmoid(const Halide::Expr &x) {
  return frit::apply(Op::sigmoid, {x.type().is_float() ? x : Halide::cast<float>(x)});
}

Halide::Expr gelu(const Halide::Expr &x) {
  return frit::apply(Op::gelu, {x.type().is_float() ? x : Halide::cast<float>(x)});
}

}  // namespace api
}  // namespace frit
