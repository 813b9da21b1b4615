#include "codegen/cpu/task_count.h"

#include <algorithm>

namespace frit {
namespace {

namespace ir = Halide::Internal;

class TaskCounter : public ir::IRVisitor {
 public:
  std::map<std::string, Expr> known;
  int64_t most = 1;

 private:
  using IRVisitor::visit;

  Expr value_of(const Expr &expression) const {
    return ir::simplify(ir::substitute(known, expression));
  }

  void visit(const ir::LetStmt *op) override {
    if (op->value.type() == Halide::Int(32)) {
      known[op->name] = value_of(op->value);
    }
    op->body.accept(this);
  }

  void visit(const ir::For *op) override {
    if (op->is_parallel()) {
      most = std::max(most, ir::as_const_int(value_of(op->extent)).value_or(1));
    } else if (op->for_type == ir::ForType::Serial) {
      op->body.accept(this);
    }
  }
};

}  // namespace

int64_t count_tasks(const ir::Stmt &nest, const KernelPipeline &pipeline) {
  TaskCounter counter;
  for (const Halide::Param<int> &symbol : pipeline.symbols.parameters()) {
    counter.known[symbol.name()] = static_cast<int>(nominal(pipeline.symbols.dim(symbol)));
  }
  nest.accept(&counter);
  return counter.most;
}

}  // namespace frit
