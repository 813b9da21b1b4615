#include "codegen/cpu/prefetches.h"

#include <set>
#include <utility>

#include "codegen/cpu/intrinsics.h"
#include "codegen/cpu/loop_mutator.h"
#include "codegen/cpu/result_stores.h"
#include "codegen/find_nodes.h"
#include "schedules/schedule.h"

namespace frit {
namespace {

// `value`, after a prefetch of as many elements as it has lanes.
Expr asking(Expr value, const std::string &buffer, Halide::Type type, const Expr &index) {
  for (int lane = 0; lane < value.type().lanes(); lane += cache_line_bytes / type.bytes()) {
    value = ir::Call::make(value.type(), ir::Call::return_second,
                           {prefetch(buffer, type, index + lane), value}, ir::Call::Intrinsic);
  }
  return value;
}

// How far an index moves from one step to the next, or 0 if that is not known.
int64_t step_in(const ir::For &loop, const Expr &index) {
  const Expr next = ir::Variable::make(Halide::Int(32), loop.name) + 1;
  return ir::as_const_int(ir::simplify(ir::substitute(loop.name, next, index) - index)).value_or(0);
}

// A loop whose steps each take some rows through several passes. One of those passes asks for the
// place of the step's result, and for the next step's inputs: the second that reads an input, which
// finds that in the cache, or else the only one.
class PrefetchRows : public LoopMutator {
  using LoopMutator::visit;

  ir::Stmt visit(const ir::For *op) override {
    const auto keeps_statistic = [](const ir::Stmt &statement) {
      return std::ranges::any_of(find_nodes<ir::ProducerConsumer>(statement),
                                 [](const auto *each) { return makes(each, "statistic"); });
    };
    const auto loops = find_nodes<ir::For>(op->body);
    if (!keeps_statistic(op->body) || std::ranges::any_of(loops, keeps_statistic)) {
      return LoopMutator::visit(op);
    }
    rows_ = op;
    result_.emplace(op->body);
    std::vector<const ir::ProducerConsumer *> readers;
    for_each<ir::ProducerConsumer>(op->body, [&](const ir::ProducerConsumer *pass) {
      bool reads = false;
      for_each<ir::Load>(pass->body, [&](const ir::Load *load) { reads |= step_of(load) > 0; });
      if (pass->is_producer && reads && readers.size() < 2) {
        readers.push_back(pass);
      }
    });
    chosen_ = readers.empty() || result_->store == nullptr ? nullptr : readers.back();
    return LoopMutator::visit(op);
  }

  ir::Stmt visit(const ir::ProducerConsumer *op) override {
    const ir::ScopedValue is_inside(is_in_pass_, is_in_pass_ || op == chosen_);
    first_ = nullptr;
    return IRMutator::visit(op);
  }

  Expr visit(const ir::Load *op) override {
    const int64_t step = is_in_pass_ ? step_of(op) : 0;
    if (step <= 0) {
      return IRMutator::visit(op);
    }
    const Expr &base = dense_index(op)->base;
    if (first_ == nullptr) {
      first_ = op;
      start_ = expanded(base);
      for (const ir::For *loop : loops() | std::views::reverse) {
        if (loop == rows_) {
          break;
        }
        start_ = ir::substitute(loop->name, expanded(loop->min), start_);
      }
    }
    constexpr int nearest = 1023;  // elements ahead, to give memory time
    const Expr value =
        asking(op, op->name, op->type, base + static_cast<int>((nearest / step + 1) * step));
    return op->name != first_->name
               ? value
               : asking(value, result_->store->name, result_->store->value.type(),
                        base + ir::simplify(expanded(result_->start) - start_));
  }

  // How far a dense load of an input moves from one step to the next, if that is known.
  int64_t step_of(const ir::Load *load) const {
    const ir::Ramp *ramp = dense_index(load);
    if (ramp == nullptr || !find_nodes<ir::Load>(expanded(ramp->base)).empty()) {
      return 0;
    }
    return step_in(*rows_, expanded(ramp->base));
  }

  const ir::For *rows_ = nullptr;
  std::optional<FirstResult> result_;
  const ir::ProducerConsumer *chosen_ = nullptr;
  bool is_in_pass_ = false;
  const ir::Load *first_ = nullptr;  // of the pass
  Expr start_;                       // of that
};

// A statement's loops, with a prefetch in place of each dense store to an output.
class PrefetchInstead : public ir::IRMutator {
  using IRMutator::visit;

  ir::Stmt visit(const ir::Store *op) override {
    const ir::Ramp *ramp = dense_index(op);
    return ir::Evaluate::make(ramp != nullptr ? prefetch(op->name, op->value.type(), ramp->base)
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

class PrefetchAhead : public LoopMutator {
 public:
  explicit PrefetchAhead(int distance) : distance_(distance) {}

 private:
  using LoopMutator::visit;

  ir::Stmt visit(const ir::For *op) override {
    asked_.clear();
    ir::Stmt loop = LoopMutator::visit(op);
    asked_.clear();
    return loop;
  }

  // An unrolled body may load a vector many times.
  Expr visit(const ir::Load *op) override {
    const ir::Ramp *ramp = dense_index(op);
    return ramp == nullptr || !asked_.insert(op).second ? IRMutator::visit(op)
                                                        : ahead(op, op->name, ramp->base);
  }

  ir::Stmt visit(const ir::Store *op) override {
    Expr value = mutate(op->value);
    if (const ir::Ramp *ramp = dense_index(op)) {
      value = ahead(value, op->name, ramp->base);
    }
    return ir::Store::make(op->name, value, op->index, op->param, op->predicate, op->alignment);
  }

  Expr ahead(const Expr &value, const std::string &buffer, const Expr &index) const {
    int64_t distance = distance_;
    if (distance_ == Schedule::next_task) {
      const auto tasks = std::ranges::find_if(loops(), &ir::For::is_parallel);
      distance = tasks == loops().end() ? 0 : step_in(**tasks, expanded(index));
    }
    // From further, it would leave the cache before its use.
    constexpr int64_t furthest = 1 << 15;
    return distance <= 0 ? value
                         : asking(value, buffer, value.type(),
                                  index + static_cast<int>(std::min(distance, furthest)));
  }

  int distance_;
  std::set<Expr, ir::IRDeepCompare> asked_;
};

class PrefetchTiles : public ir::IRMutator {
  using IRMutator::visit;

  ir::Stmt visit(const ir::Block *op) override {
    const bool is_tile = makes(op->first.as<ir::ProducerConsumer>(), "product") &&
                         FirstResult(op->rest).store != nullptr &&
                         find_nodes<ir::Allocate>(op->rest).empty();
    return is_tile ? ir::Block::make(PrefetchInstead().mutate(op->rest), op) : IRMutator::visit(op);
  }
};

}  // namespace

ir::Stmt prefetch_passes(const ir::Stmt &statement) {
  return PrefetchTiles().mutate(PrefetchRows().mutate(statement));
}

ir::Stmt prefetch_ahead(const ir::Stmt &statement, int distance) {
  return distance == 0 ? statement : PrefetchAhead(distance).mutate(statement);
}

}  // namespace frit
