#include "codegen/cpp/scalar_code.h"

#include <fmt/core.h>

#include "codegen/printer/expression_printer.h"
#include "generators/maths.h"
#include "schedules/cpp/sources.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;

// By the C library's names. Its own cannot be vectorised.
const std::map<std::string, Expr (*)(const Expr &)> &maths_functions() {
  static const std::map<std::string, Expr (*)(const Expr &)> functions = {
      {"expf", maths::exp}, {"logf", maths::log}, {"erff", maths::erf}, {"tanhf", maths::tanh}};
  return functions;
}

void keep_scalar(ir::Definition &definition, const std::string &prefix, LoopKinds &kinds) {
  for (ir::Dim &loop : definition.schedule().dims()) {
    if (loop.for_type != ir::ForType::Vectorized && loop.for_type != ir::ForType::Unrolled) {
      continue;
    }
    // The lanes of a reduction's loop depend on each other, which `omp simd` would deny.
    if (loop.is_pure() || loop.for_type == ir::ForType::Unrolled) {
      kinds[prefix + loop.var] = loop.for_type;
    }
    loop.for_type = ir::ForType::Serial;
  }
  for (ir::Specialization &special : definition.specializations()) {
    keep_scalar(special.definition, prefix, kinds);
  }
}

class CppSpeller : public ir::IRMutator {
  using IRMutator::visit;

  Expr fused(const Expr &left, const Expr &right, const Expr &addend) {
    return ir::Call::make(left.type(), left.type().bits() == 32 ? "fmaf" : "fma",
                          {mutate(left), mutate(right), mutate(addend)}, ir::Call::PureExtern);
  }

  Expr visit(const ir::Add *op) override {
    for (const auto &[term, addend] : {std::pair(op->b, op->a), std::pair(op->a, op->b)}) {
      if (const auto *product = term.as<ir::Mul>(); product != nullptr && op->type.is_float()) {
        return fused(product->a, product->b, addend);
      }
    }
    return IRMutator::visit(op);
  }

  Expr visit(const ir::Call *op) override {
    if (op->is_intrinsic(ir::Call::strict_mul)) {  // the C++ compiler is told to fuse nothing
      return ir::Mul::make(mutate(op->args[0]), mutate(op->args[1]));
    }
    if (op->is_intrinsic(ir::Call::prefetch)) {
      return ir::make_zero(op->type);
    }
    if (maths_functions().contains(op->name)) {
      return ir::Call::make(op->type, "frit_" + op->name, {mutate(op->args[0])}, op->call_type);
    }
    return IRMutator::visit(op);
  }

  // Buffers are parameters, and their bounds were fetched only to be checked.
  ir::Stmt visit(const ir::LetStmt *op) override {
    const ir::Stmt body = mutate(op->body);
    return !op->value.type().is_handle() && ir::stmt_uses_var(body, op->name)
               ? ir::LetStmt::make(op->name, mutate(op->value), body)
               : body;
  }
};

}  // namespace

LoopKinds keep_loops_scalar(const Func &output) {
  LoopKinds kinds;
  for (auto &[name, function] : ir::build_environment({output.function()})) {
    if (!function.has_pure_definition()) {
      continue;
    }
    keep_scalar(function.definition(), name + ".s0.", kinds);
    for (int stage = 0; stage < std::ssize(function.updates()); ++stage) {
      keep_scalar(function.update(stage), fmt::format("{}.s{}.", name, stage + 1), kinds);
    }
  }
  return kinds;
}

ir::Stmt spell_for_cpp(const ir::Stmt &nest) {
  return CppSpeller().mutate(nest);
}

std::string cpp_prelude() {
  std::string text = cpp_prelude_source;
  for (const auto &[name, function] : maths_functions()) {
    const Expr value = function(ir::Variable::make(Halide::Float(32), "x"));
    Writer writer;
    writer.open(fmt::format("FRIT_INLINE float frit_{}(float x)", name));
    const std::string result = ExpressionPrinter(writer).print_scalar(
        CppSpeller().mutate(ir::common_subexpression_elimination(value)));
    writer.line(fmt::format("return {};", bare(result)));
    writer.close();
    text += "\n" + writer.text();
  }
  return text;
}

}  // namespace frit
