#include "codegen/cuda/registers.h"

#include <map>
#include <set>
#include <string>
#include <utility>

#include "generators/axes.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;

class OwnRegisters : public ir::IRMutator {
  using IRMutator::visit;

  Expr in_first_thread(const Expr &index) const {
    return ir::simplify(ir::substitute(first_, index));
  }

  template <typename Op>
  auto with_value(const Op *op, const std::string &name, const Expr &value) {
    const auto before = first_;
    first_[name] = in_first_thread(value);
    auto result = IRMutator::visit(op);
    first_ = before;
    return result;
  }

  template <typename Let>
  auto visit_let(const Let *op) {
    const bool is_index = op->value.type().element_of() == Halide::Int(32);
    return is_index ? with_value(op, op->name, op->value) : IRMutator::visit(op);
  }

  Expr visit(const ir::Let *op) override { return visit_let(op); }
  ir::Stmt visit(const ir::LetStmt *op) override { return visit_let(op); }

  ir::Stmt visit(const ir::For *op) override {
    return op->for_type == ir::ForType::GPUThread ? with_value(op, op->name, 0)
                                                  : IRMutator::visit(op);
  }

  ir::Stmt visit(const ir::Allocate *op) override {
    if (op->memory_type == Halide::MemoryType::Register) {
      own_.insert(op->name);
    } else if (op->memory_type == Halide::MemoryType::GPUShared) {
      shared_.insert(op->name);
    }
    return IRMutator::visit(op);
  }

  ir::Stmt visit(const ir::Evaluate *op) override {
    const bool is_barrier =
        ir::Call::as_intrinsic(op->value, {ir::Call::gpu_thread_barrier}) != nullptr;
    return is_barrier && !std::exchange(has_shared_, false) ? ir::Evaluate::make(0)
                                                            : IRMutator::visit(op);
  }

  Expr visit(const ir::Load *op) override {
    has_shared_ |= shared_.contains(op->name);
    if (!own_.contains(op->name)) {
      return IRMutator::visit(op);
    }
    return ir::Load::make(op->type, op->name, in_first_thread(op->index), op->image, op->param,
                          mutate(op->predicate), op->alignment);
  }

  ir::Stmt visit(const ir::Store *op) override {
    has_shared_ |= shared_.contains(op->name);
    if (!own_.contains(op->name)) {
      return IRMutator::visit(op);
    }
    return ir::Store::make(op->name, mutate(op->value), in_first_thread(op->index), op->param,
                           mutate(op->predicate), op->alignment);
  }

  std::map<std::string, Expr> first_;  // each index's value in the first thread
  std::set<std::string> own_;
  std::set<std::string> shared_;
  bool has_shared_ = false;  // since the last barrier
};

}  // namespace

ir::Stmt keep_own_registers(const ir::Stmt &block) {
  return OwnRegisters().mutate(block);
}

}  // namespace frit
