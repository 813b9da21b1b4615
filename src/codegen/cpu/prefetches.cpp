#include "codegen/cpu/prefetch_results.h"

#include <utility>

#include "codegen/cpu/intrinsics.h"
#include "codegen/find_nodes.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;
using Halide::Expr;

const ir::Ramp *dense_index(const ir::Store *store) {
  const auto *ramp = store->index.as<ir::Ramp>();
  const bool is_dense =
      ramp != nullptr && ir::is_const_one(ramp->stride) && ramp->base.type().is_scalar();
  return is_dense ? ramp : nullptr;
}

// A statement's first dense store to an output.
class Result : public ir::IRVisitor {
 public:
  explicit Result(const ir::Stmt &statement) { statement.accept(this); }

  const ir::Store *store = nullptr;
  Expr start;  // of its first iteration, in terms of what is bound outside the statement

 private:
  using IRVisitor::visit;

  void visit(const ir::LetStmt *op) override { visit_bound(op->body, op->name, op->value); }
  void visit(const ir::For *op) override { visit_bound(op->body, op->name, op->min); }

  void visit(const ir::Store *op) override {
    if (const ir::Ramp *ramp = dense_index(op); ramp != nullptr && op->param.defined()) {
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

// Each store to a row asks for the same elements of the result.
class Prefetch : public ir::IRMutator {
 public:
  Prefetch(std::string row, const Result &result) : row_(std::move(row)), result_(result) {}

 private:
  using IRMutator::visit;

  ir::Stmt visit(const ir::Store *op) override {
    const ir::Ramp *ramp = dense_index(op);
    if (op->name != row_ || ramp == nullptr) {
      return op;
    }
    const Halide::Type type = result_.store->value.type();
    std::vector<ir::Stmt> steps;
    for (int lane = 0; lane < ramp->lanes; lane += cache_line_bytes / type.bytes()) {
      const Expr index = ir::simplify(result_.start) + ramp->base + lane;
      steps.push_back(ir::Evaluate::make(prefetch(result_.store->name, type, index)));
    }
    steps.emplace_back(op);
    return ir::Block::make(steps);
  }

  std::string row_;
  const Result &result_;
};

// A statement's loops, with a prefetch in place of each dense store to an output.
class PrefetchInstead : public ir::IRMutator {
  using IRMutator::visit;

  ir::Stmt visit(const ir::Store *op) override {
    const ir::Ramp *ramp = dense_index(op);
    return ir::Evaluate::make(ramp != nullptr && op->param.defined()
                                  ? prefetch(op->name, op->value.type(), ramp->base)
                                  : 0);
  }

  ir::Stmt visit(const ir::LetStmt *op) override {
    const ir::Stmt body = mutate(op->body);
    return ir::stmt_uses_var(body, op->name) ? ir::LetStmt::make(op->name, op->value, body) : body;
  }

  ir::Stmt visit(const ir::ProducerConsumer *op) override { return mutate(op->body); }
  ir::Stmt visit(const ir::Evaluate * /*op*/) override { return ir::Evaluate::make(0); }
  ir::Stmt visit(const ir::Free * /*op*/) override { return ir::Evaluate::make(0); }
};

class FindProducers : public ir::IRMutator {
  using IRMutator::visit;

  ir::Stmt visit(const ir::Block *op) override {
    const auto *producer = op->first.as<ir::ProducerConsumer>();
    const std::string role =
        producer == nullptr ? "" : producer->name.substr(0, producer->name.find('$'));
    if (role == "product" && Result(op->rest).store != nullptr &&
        find_nodes<ir::Allocate>(op->rest).empty()) {
      return ir::Block::make(PrefetchInstead().mutate(op->rest), op);
    }
    if (role != "row") {
      return IRMutator::visit(op);
    }
    const Result result(op->rest);
    if (result.store == nullptr || !ir::is_pure(result.start)) {
      return op;
    }
    return ir::Block::make(Prefetch(producer->name, result).mutate(op->first), op->rest);
  }
};

}  // namespace

ir::Stmt prefetch_results(const ir::Stmt &statement) {
  return FindProducers().mutate(statement);
}

}  // namespace frit
