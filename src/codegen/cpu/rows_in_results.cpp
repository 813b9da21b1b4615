#include "codegen/cpu/rows_in_results.h"

#include <algorithm>
#include <map>

#include "codegen/cpu/result_stores.h"
#include "codegen/find_nodes.h"

namespace frit {
namespace {

class IntoResult : public ir::IRMutator {
 public:
  IntoResult(std::string row, const FirstResult &result) : row_(std::move(row)), result_(result) {}

 private:
  using IRMutator::visit;

  Expr visit(const ir::Load *op) override {
    return op->name != row_ ? IRMutator::visit(op)
                            : ir::Load::make(op->type, result_.store->name, moved(op->index), {},
                                             result_.store->param, op->predicate, {});
  }

  ir::Stmt visit(const ir::Store *op) override {
    return op->name != row_
               ? IRMutator::visit(op)
               : ir::Store::make(result_.store->name, mutate(op->value), moved(op->index),
                                 result_.store->param, op->predicate, {});
  }

  Expr moved(const Expr &index) const { return ir::simplify(index + result_.start); }

  std::string row_;
  const FirstResult &result_;
};

class KeepRows : public ir::IRMutator {
  using IRMutator::visit;

  ir::Stmt visit(const ir::Allocate *op) override {
    constexpr int64_t fewest_elements = 1 << 14;
    const int64_t size = op->constant_allocation_size();
    if (size >= fewest_elements && ir::is_const(op->extents[0], size)) {
      long_rows_.emplace(op->name, op->type);
    }
    const ir::Stmt result = IRMutator::visit(op);
    long_rows_.erase(op->name);  // Each copy of a loop's body has a row of this name.
    return result;
  }

  ir::Stmt visit(const ir::Block *op) override {
    const auto *row = op->first.as<ir::ProducerConsumer>();
    if (!makes(row, "row") || !long_rows_.contains(row->name)) {
      return IRMutator::visit(op);
    }
    // The result may lie over an input, and one row alone can lie there.
    const auto is_needed_later = [](const ir::Load *load) { return load->param.defined(); };
    const FirstResult result(op->rest);
    if (result.store == nullptr || !ir::is_pure(result.start) ||
        result.store->value.type().element_of() != long_rows_.at(row->name) ||
        std::ranges::any_of(find_nodes<ir::Load>(op->rest), is_needed_later)) {
      return IRMutator::visit(op);
    }
    IntoResult into(row->name, result);
    return ir::Block::make(into.mutate(op->first), mutate(into.mutate(op->rest)));
  }

  std::map<std::string, Halide::Type> long_rows_;
};

}  // namespace

ir::Stmt keep_rows_in_results(const ir::Stmt &statement) {
  return ir::remove_dead_allocations(KeepRows().mutate(statement));
}

}  // namespace frit
