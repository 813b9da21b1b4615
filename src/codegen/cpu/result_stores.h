#pragma once

#include <Halide.h>

#include <string>
#include <string_view>

// What the passes that move or prefetch a kernel's results look for.

namespace frit {

namespace ir = Halide::Internal;
using Halide::Expr;

// Of a load or a store of a kernel's input or output.
template <typename Access>
const ir::Ramp *dense_index(const Access *access) {
  const auto *ramp = access->index.template as<ir::Ramp>();
  const bool is_dense = ramp != nullptr && ir::is_const_one(ramp->stride) &&
                        ramp->base.type().is_scalar() && access->param.defined();
  return is_dense ? ramp : nullptr;
}

inline bool makes(const ir::ProducerConsumer *op, std::string_view role) {
  return op != nullptr && op->is_producer && op->name.substr(0, op->name.find('$')) == role;
}

// A statement's first dense store to an output.
class FirstResult : public ir::IRVisitor {
 public:
  explicit FirstResult(const ir::Stmt &statement) { statement.accept(this); }

  const ir::Store *store = nullptr;
  Expr start;  // of its first iteration, in terms of what is bound outside the statement

 private:
  using IRVisitor::visit;

  void visit(const ir::LetStmt *op) override { visit_bound(op->body, op->name, op->value); }
  void visit(const ir::For *op) override { visit_bound(op->body, op->name, op->min); }

  void visit(const ir::Store *op) override {
    if (const ir::Ramp *ramp = dense_index(op); ramp != nullptr) {
      store = op;
      start = ramp->base;
    }
  }

  void visit(const ir::Block *op) override {
    op->first.accept(this);
    if (store == nullptr) {
      op->rest.accept(this);
    }
  }

  void visit(const ir::IfThenElse *op) override { op->then_case.accept(this); }

  void visit_bound(const ir::Stmt &body, const std::string &name, const Expr &value) {
    body.accept(this);
    if (store != nullptr) {
      start = ir::substitute(name, value, start);
    }
  }
};

}  // namespace frit
