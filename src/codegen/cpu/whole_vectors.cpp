#include "codegen/cpu/whole_vectors.h"

#include <map>
#include <string>
#include <utility>

namespace frit {
namespace {

namespace ir = Halide::Internal;
using Halide::Expr;

class Unmask : public ir::IRMutator {
  using IRMutator::visit;

  ir::Stmt visit(const ir::Allocate *op) override {
    own_[op->name] = op;
    ir::Stmt result = IRMutator::visit(op);
    own_.erase(op->name);
    return result;
  }

  // Another task may be writing the lanes that this one leaves out.
  ir::Stmt visit(const ir::For *op) override {
    if (!op->is_parallel()) {
      return IRMutator::visit(op);
    }
    auto outer = std::exchange(own_, {});
    ir::Stmt result = IRMutator::visit(op);
    own_ = std::move(outer);
    return result;
  }

  Expr visit(const ir::Load *op) override {
    const Expr index = index_of_whole(op, op->type);
    if (!index.defined()) {
      return IRMutator::visit(op);
    }
    return select(mutate(op->predicate), load_whole(op, op->type, index), ir::make_zero(op->type));
  }

  ir::Stmt visit(const ir::Store *op) override {
    const Halide::Type type = op->value.type();
    const Expr index = index_of_whole(op, type);
    if (!index.defined()) {
      return IRMutator::visit(op);
    }
    const Expr value =
        select(mutate(op->predicate), mutate(op->value), load_whole(op, type, index));
    return ir::Store::make(op->name, value, index, op->param, ir::const_true(type.lanes()),
                           {type.lanes(), 0});
  }

  template <typename Access>
  static Expr load_whole(const Access *op, Halide::Type type, const Expr &index) {
    return ir::Load::make(type, op->name, index, {}, op->param, ir::const_true(type.lanes()),
                          {type.lanes(), 0});
  }

  // Undefined unless the access is masked, and is to one of such a buffer's vectors. One that is
  // wholly masked may lie outside, and so is moved in.
  template <typename Access>
  Expr index_of_whole(const Access *op, Halide::Type type) {
    const auto found = own_.find(op->name);
    const auto *ramp = op->index.template as<ir::Ramp>();
    const int lanes = type.lanes();
    if (found == own_.end() || ir::is_const_one(op->predicate) || ramp == nullptr ||
        !ir::is_const_one(ramp->stride) || ramp->lanes != lanes ||
        op->alignment.modulus % lanes != 0 || op->alignment.remainder % lanes != 0) {
      return {};
    }
    const ir::Allocate &buffer = *found->second;
    if (buffer.type != type.element_of() || buffer.extents.empty() ||
        !ir::can_prove(buffer.extents[0] % lanes == 0)) {
      return {};
    }
    Expr size = 1;
    for (const Expr &extent : buffer.extents) {
      size *= extent;
    }
    return ir::Ramp::make(ir::simplify(max(min(mutate(ramp->base), size - lanes), 0)), 1, lanes);
  }

  std::map<std::string, const ir::Allocate *> own_;
};

}  // namespace

ir::Stmt unmask_whole_vectors(const ir::Stmt &statement) {
  return Unmask().mutate(statement);
}

}  // namespace frit
