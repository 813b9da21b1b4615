#pragma once

#include <Halide.h>

#include <functional>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

namespace frit {

namespace ir = Halide::Internal;
using Halide::Expr;

// Knows the loops that it is in, and what the integers bound there stand for.
class LoopMutator : public ir::IRMutator {
 protected:
  using IRMutator::visit;

  // Takes a loop that has no other inside it, and is the last of `loops()`.
  virtual ir::Stmt innermost(const ir::For *loop) { return loop; }

  const std::vector<const ir::For *> &loops() const { return loops_; }

  Expr expanded(Expr expression) const {
    for (const auto &[name, value] : lets_ | std::views::reverse) {
      expression = ir::substitute(name, value, expression);
    }
    return ir::simplify(expression);
  }

  // Visits each node of one kind in a loop's body, with the bindings around it in force.
  template <typename Node>
  void for_each(const ir::Stmt &body, const std::function<void(const Node *)> &visit) {
    Finder<Node> finder(*this, visit);
    body.accept(&finder);
  }

  ir::Stmt visit(const ir::LetStmt *op) override {
    const Binding binding(*this, op->name, op->value);
    return IRMutator::visit(op);
  }

  Expr visit(const ir::Let *op) override {
    const Binding binding(*this, op->name, op->value);
    return IRMutator::visit(op);
  }

  ir::Stmt visit(const ir::For *op) override {
    loops_.push_back(op);
    const size_t seen = ++loops_seen_;
    ir::Stmt result = IRMutator::visit(op);
    if (loops_seen_ == seen) {
      result = innermost(result.as<ir::For>());
    }
    loops_.pop_back();
    return result;
  }

 private:
  class Binding {
   public:
    Binding(LoopMutator &owner, const std::string &name, const Expr &value)
        : lets_(owner.lets_), size_(lets_.size()) {
      if (!value.type().is_float() && !value.type().is_handle()) {
        lets_.emplace_back(name, value);
      }
    }
    Binding(const Binding &) = delete;
    Binding &operator=(const Binding &) = delete;
    ~Binding() { lets_.resize(size_); }

   private:
    std::vector<std::pair<std::string, Expr>> &lets_;
    size_t size_;
  };

  template <typename Node>
  class Finder : public ir::IRVisitor {
   public:
    Finder(LoopMutator &owner, const std::function<void(const Node *)> &found)
        : owner_(owner), found_(found) {}

   private:
    using IRVisitor::visit;

    template <typename Let>
    void visit_let(const Let *op) {
      op->value.accept(this);
      const Binding binding(owner_, op->name, op->value);
      op->body.accept(this);
    }

    void visit(const ir::Let *op) override { visit_let(op); }
    void visit(const ir::LetStmt *op) override { visit_let(op); }
    void visit(const Node *op) override {
      found_(op);
      IRVisitor::visit(op);
    }

    LoopMutator &owner_;
    const std::function<void(const Node *)> &found_;
  };

  std::vector<std::pair<std::string, Expr>> lets_;
  std::vector<const ir::For *> loops_;
  size_t loops_seen_ = 0;
};

}  // namespace frit
