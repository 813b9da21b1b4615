#include "codegen/cuda/join_guards.h"

#include "codegen/find_nodes.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;
using Halide::Expr;

bool is_index(const Expr &value) {
  return value.type().is_scalar() && find_nodes<ir::Load>(value).empty() && ir::is_pure(value);
}

// What a statement does if all its guards hold.
struct Unguarded {
  ir::Stmt body;
  Expr condition = ir::const_true();
  int guards = 0;
};

// Nothing if it does more than store, as in a loop.
std::optional<Unguarded> unguarded(const ir::Stmt &statement) {
  if (const auto *branch = statement.as<ir::IfThenElse>();
      branch != nullptr && !branch->else_case.defined() && is_index(branch->condition)) {
    auto inner = unguarded(branch->then_case);
    if (inner) {
      inner->condition = branch->condition && inner->condition;
      ++inner->guards;
    }
    return inner;
  }
  if (const auto *let = statement.as<ir::LetStmt>()) {
    auto inner = ir::is_pure(let->value) ? unguarded(let->body) : std::nullopt;
    if (!inner || (ir::expr_uses_var(inner->condition, let->name) && !is_index(let->value))) {
      return std::nullopt;
    }
    return Unguarded{ir::LetStmt::make(let->name, let->value, inner->body),
                     ir::substitute(let->name, let->value, inner->condition), inner->guards};
  }
  if (const auto *block = statement.as<ir::Block>()) {
    const auto first = unguarded(block->first);
    const auto rest = unguarded(block->rest);
    if (!first || !rest) {
      return std::nullopt;
    }
    return Unguarded{ir::Block::make(first->body, rest->body), first->condition && rest->condition,
                     first->guards + rest->guards};
  }
  return statement.as<ir::Store>() != nullptr ? std::optional(Unguarded{statement}) : std::nullopt;
}

class JoinGuards : public ir::IRMutator {
  using IRMutator::visit;

  ir::Stmt visit(const ir::IfThenElse *op) override {
    constexpr int fewest_guards = 3;
    const auto whole = unguarded(op);
    // The threads of a warp must shuffle together.
    if (!whole || whole->guards < fewest_guards || !reads_input(op) ||
        has_call(ir::Stmt(op), "frit_shuffle")) {
      return IRMutator::visit(op);
    }
    return ir::IfThenElse::make(ir::simplify(whole->condition), whole->body, op);
  }

  static bool reads_input(const ir::Stmt &statement) {
    return std::ranges::any_of(find_nodes<ir::Load>(statement),
                               [](const ir::Load *load) { return load->param.defined(); });
  }
};

}  // namespace

ir::Stmt join_guards(const ir::Stmt &statement) {
  return JoinGuards().mutate(statement);
}

}  // namespace frit
