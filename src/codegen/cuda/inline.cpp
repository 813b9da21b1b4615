#include "codegen/cuda/inline.h"

#include "ir/error.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;

class Inliner : public ir::IRGraphMutator {
 public:
  explicit Inliner(const Holes &holes) : holes_(holes) {}

 private:
  using IRGraphMutator::visit;

  Expr visit(const ir::Call *op) override {
    Expr call = IRGraphMutator::visit(op);
    op = call.as<ir::Call>();
    if (op->call_type != ir::Call::Halide) {
      return call;
    }
    if (holes_.contains(op->name)) {
      return holes_.at(op->name);
    }
    // Equal calls share one expression, or a chain of diamonds would grow exponentially.
    if (!inlined_.contains(call)) {
      inlined_.emplace(call, mutate(definition_at(*op)));
    }
    return inlined_.at(call);
  }

  static Expr definition_at(const ir::Call &call) {
    const ir::Function function(call.func);
    if (!function.can_be_inlined() || function.has_update_definition()) {
      fail("'{}' is a reduction, which a tensor-core template cannot take in", call.name);
    }
    std::map<std::string, Expr> arguments;
    for (size_t index = 0; index < call.args.size(); ++index) {
      arguments.emplace(function.args()[index], call.args[index]);
    }
    return ir::substitute(arguments, function.values()[call.value_index]);
  }

  const Holes &holes_;
  std::map<Expr, Expr, ir::IRGraphDeepCompare> inlined_;
};

}  // namespace

Expr inline_funcs(const Expr &call, const Holes &holes) {
  return Inliner(holes).mutate(call);
}

}  // namespace frit
