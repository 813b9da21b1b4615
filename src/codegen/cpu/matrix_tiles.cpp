#include "codegen/cpu/matrix_tiles.h"

#include "codegen/cpu/intrinsics.h"
#include "codegen/find_nodes.h"
#include "generators/contraction.h"
#include "ir/error.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;

// Loops with nothing between them, around one store.
struct Nest {
  std::vector<const ir::For *> loops;
  const ir::Store *store = nullptr;

  explicit Nest(ir::Stmt statement) {
    while (const auto *loop = statement.as<ir::For>()) {
      loops.push_back(loop);
      statement = loop->body;
    }
    store = statement.as<ir::Store>();
  }

  // The loop that does not move `index`. Halide drops one that has a single step.
  const ir::For *loop_apart_from(const Expr &index) const {
    const auto found = std::ranges::find_if(
        loops, [&](const ir::For *loop) { return !ir::expr_uses_var(index, loop->name); });
    return found == loops.end() ? nullptr : *found;
  }

  // At the first step of each loop, but for `later`, which is at its second.
  Expr at_start(Expr index, const ir::For *later = nullptr) const {
    for (const ir::For *loop : loops) {
      index = ir::substitute(loop->name, loop == later ? loop->min + 1 : loop->min, index);
    }
    return ir::simplify(index);
  }

  Expr start_of(const ir::Load &load) const {
    return address_of(load.name, load.type, at_start(load.index));
  }

  Expr stride_in_words(const ir::Load &load, const ir::For *loop) const {
    return ir::simplify((at_start(load.index, loop) - at_start(load.index)) /
                        (4 / load.type.bytes()));
  }
};

// The family has made sure that the parts of a word lie together in memory.
const ir::Load &first_load(const Expr &word) {
  const std::vector<const ir::Load *> loads = find_nodes<ir::Load>(word);
  if (loads.empty()) {
    fail("an operand of a matrix instruction is not in memory");
  }
  return *loads[0];
}

Expr extent_of(const ir::For *loop) {
  return loop == nullptr ? 1 : loop->extent;
}

class CallMatrixTiles : public ir::IRMutator {
  using IRMutator::visit;

  ir::Stmt visit(const ir::For *op) override {
    const std::vector<const ir::Store *> stores = find_nodes<ir::Store>(ir::Stmt(op));
    if (stores.size() != 1 || stores[0]->value.type().is_vector() ||
        !has_call(stores[0]->value, intrinsic::dot_words)) {
      return IRMutator::visit(op);
    }
    const ir::Stmt plain = without_bindings(op);
    const Nest nest(plain);
    const auto *sum = nest.store == nullptr ? nullptr : nest.store->value.as<ir::Call>();
    if (sum == nullptr) {
      fail("the loops of a matrix instruction hold more than its sum");
    }
    const ir::Load &left = first_load(sum->args[1]);
    const ir::Load &right = first_load(sum->args[2]);
    const ir::For *step = nest.loop_apart_from(nest.store->index);
    const ir::For *row = nest.loop_apart_from(right.index);
    return ir::Evaluate::make(ir::Call::make(
        Halide::Int(32), sum->type.is_float() ? "frit_multiply_tile" : "frit_multiply_bytes",
        {nest.start_of(first_load(sum->args[0])), nest.start_of(left),
         nest.stride_in_words(left, row), nest.start_of(right), nest.stride_in_words(right, step),
         extent_of(row), extent_of(step)},
        ir::Call::Extern));
  }

  static ir::Stmt without_bindings(const ir::Stmt &statement) {
    if (const auto *let = statement.as<ir::LetStmt>()) {
      return ir::substitute(let->name, let->value, without_bindings(let->body));
    }
    if (const auto *loop = statement.as<ir::For>()) {
      return ir::For::make(loop->name, loop->min, loop->extent, loop->for_type,
                           loop->partition_policy, loop->device_api, without_bindings(loop->body));
    }
    return ir::substitute_in_all_lets(statement);
  }
};

}  // namespace

ir::Stmt call_matrix_tiles(const ir::Stmt &statement) {
  return CallMatrixTiles().mutate(statement);
}

}  // namespace frit
