#include "codegen/cpu/tile_loops.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "codegen/cpu/intrinsics.h"
#include "codegen/cpu/loop_mutator.h"
#include "codegen/find_nodes.h"
#include "codegen/index_sum.h"
#include "generators/arithmetic.h"
#include "generators/contraction.h"

namespace frit {
namespace {

bool is_marked(const ir::Stmt &statement) {
  return has_call(statement, intrinsic::if_needed);
}

bool is_tile(const ir::Allocate *allocation) {
  return allocation->name.substr(0, allocation->name.find('$')) == "sum" && is_marked(allocation);
}

class DropSteps : public ir::IRMutator {
 public:
  explicit DropSteps(std::set<const ir::Call *> dropped = {}) : dropped_(std::move(dropped)) {}

 private:
  using IRMutator::visit;

  Expr visit(const ir::Call *op) override {
    if (op->name != intrinsic::if_needed) {
      return IRMutator::visit(op);
    }
    return mutate(op->args[dropped_.contains(op) ? 2 : 1]);
  }

  std::set<const ir::Call *> dropped_;
};

class RaggedTiles : public LoopMutator {
  struct Row {
    Expr is_needed;
    std::vector<const ir::Call *> steps;
  };

  // Each version runs when all the rows that it drops are not needed.
  ir::Stmt innermost(const ir::For *loop) override {
    std::vector<Row> rows;
    for_each<ir::Call>(loop->body, [&](const ir::Call *call) {
      if (call->name != intrinsic::if_needed) {
        return;
      }
      Expr condition = expanded(call->args[0]);
      if (const auto *broadcast = condition.as<ir::Broadcast>()) {
        condition = broadcast->value;
      }
      if (condition.type().is_vector() || ir::is_const_one(condition) ||
          ir::expr_uses_var(condition, loop->name)) {
        return;
      }
      const auto row = std::ranges::find_if(
          rows, [&](const Row &other) { return ir::equal(other.is_needed, condition); });
      (row == rows.end() ? rows.emplace_back(Row{condition}) : *row).steps.push_back(call);
    });
    return versions(loop, rows, {});
  }

  static ir::Stmt versions(const ir::For *loop, std::vector<Row> rows,
                           std::set<const ir::Call *> dropped) {
    ir::Stmt version = DropSteps(dropped).mutate(loop);
    if (rows.empty()) {
      return version;
    }
    const Row last = rows.back();
    rows.pop_back();
    dropped.insert(last.steps.begin(), last.steps.end());
    return ir::IfThenElse::make(last.is_needed, version, versions(loop, rows, dropped));
  }
};

class PanelPrefetcher : public LoopMutator {
  // With fewer repeats or a shorter run, the hardware's own prefetch does as well.
  static constexpr int fewest_repeats = 3;
  static constexpr int shortest_bytes = 12 << 10;

  // What one iteration loads of an input, in vectors.
  struct Run {
    const ir::Load *first = nullptr;
    Expr start;
    std::set<int64_t> offsets;
  };

  static Expr variable_of(const ir::For *loop) {
    return ir::Variable::make(Halide::Int(32), loop->name);
  }

  static std::optional<int64_t> stride_of(const Expr &index, const ir::For *loop) {
    return ir::as_const_int(
        ir::simplify(ir::substitute(loop->name, variable_of(loop) + 1, index) - index));
  }

  Run run_in(const ir::For *loop) {
    Run run;
    for_each<ir::Load>(loop->body, [&](const ir::Load *load) {
      const auto *ramp = load->index.as<ir::Ramp>();
      if (ramp == nullptr || !load->param.defined() ||
          (run.first && run.first->name != load->name)) {
        return;
      }
      const Expr base = expanded(ramp->base);
      if (run.first == nullptr) {
        run = {load, base};
      }
      if (const auto offset = ir::as_const_int(ir::simplify(base - run.start))) {
        run.offsets.insert(*offset);
      }
    });
    return run;
  }

  ir::Stmt innermost(const ir::For *loop) override {
    if (!is_marked(loop)) {
      return loop;
    }
    const Run run = run_in(loop);
    if (run.first == nullptr) {
      return loop;
    }
    const auto step = static_cast<int>(run.offsets.size()) * run.first->type.lanes();
    // So short a step has no instructions to spare.
    if (step * run.first->type.bytes() < cache_line_bytes) {
      return loop;
    }
    Expr span = step;
    Expr position = 0;
    for (const ir::For *outer : loops() | std::views::reverse) {
      const auto stride = stride_of(run.start, outer);
      const Expr extent = expanded(outer->extent);
      const Expr iteration = variable_of(outer) - outer->min;
      if (stride == 0 && outer != loop && !outer->is_parallel()) {
        if (ir::can_prove(span < shortest_bytes / run.first->type.bytes())) {
          break;
        }
        return prefetching(loop, run, step, extent, run.start - position + span,
                           iteration * span + position);
      }
      if (!stride || !ir::is_const(span, *stride) || outer->is_parallel()) {
        break;
      }
      position += iteration * span;
      span = ir::simplify(span * extent);
    }
    return loop;
  }

  // `progress` counts the elements read so far, in all `repeats` of the run.
  static ir::Stmt prefetching(const ir::For *loop, const Run &run, int step, const Expr &repeats,
                              const Expr &next, const Expr &progress) {
    const int bytes = run.first->type.bytes();
    const int64_t surely = std::max<int64_t>(ir::as_const_int(repeats).value_or(0), fewest_repeats);
    const int64_t lines = (int64_t{step} * bytes - 1) / (surely * cache_line_bytes) + 1;
    const auto wide = [](const Expr &value) { return Halide::cast<uint64_t>(value); };
    const Expr rate = (1 << 16) / Halide::max(repeats, fewest_repeats) + 1;
    const Expr share = wide(ir::simplify(progress)) * wide(rate) >> 16;
    const Expr index = wide(ir::simplify(next)) + share;
    std::vector<ir::Stmt> body;
    for (int line = 0; line < lines; ++line) {
      const Expr element = index + line * cache_line_bytes / bytes;
      body.push_back(ir::Evaluate::make(prefetch(run.first->name, run.first->type, element)));
    }
    body.push_back(loop->body);
    return ir::For::make(loop->name, loop->min, loop->extent, loop->for_type,
                         loop->partition_policy, loop->device_api, ir::Block::make(body));
  }
};

class CheckOnce : public LoopMutator {
  using LoopMutator::visit;

  ir::Stmt visit(const ir::Allocate *op) override {
    if (!is_tile(op) || !has_call(op, intrinsic::check) ||
        !find_nodes<ir::IfThenElse>(op).empty()) {
      return LoopMutator::visit(op);
    }
    outer_loops_ = loops().size();
    ir::Stmt tile = LoopMutator::visit(op);
    outer_loops_.reset();
    for (const Expr &check : std::exchange(checks_, {})) {
      tile = ir::Block::make(ir::Evaluate::make(check), tile);
    }
    return tile;
  }

  Expr visit(const ir::Call *op) override {
    if (op->is_intrinsic(ir::Call::if_then_else)) {
      return op;
    }
    if (!outer_loops_ || op->name != intrinsic::check || op->type.is_vector()) {
      return LoopMutator::visit(op);
    }
    const Expr check = expanded(op);
    const auto moves = [&](const ir::For *loop) { return ir::expr_uses_var(check, loop->name); };
    const auto is_input = [](const ir::Load *load) { return load->param.defined(); };
    if (std::ranges::any_of(loops() | std::views::drop(*outer_loops_), moves) ||
        has_real_variables(check) || !std::ranges::all_of(find_nodes<ir::Load>(check), is_input)) {
      return op;
    }
    checks_.insert(check);
    return 0;
  }

  // `expanded` leaves those, which may be bound within the tile.
  static bool has_real_variables(const Expr &value) {
    return std::ranges::any_of(find_nodes<ir::Variable>(value),
                               [](const ir::Variable *each) { return each->type.is_float(); });
  }

  std::optional<size_t> outer_loops_;  // within a tile, how many are around it
  std::set<Expr, ir::IRDeepCompare> checks_;
};

class RowPointers : public LoopMutator {
  using LoopMutator::visit;

  ir::Stmt visit(const ir::Allocate *op) override {
    if (!is_tile(op)) {
      return LoopMutator::visit(op);
    }
    outer_loops_ = loops().size();
    tile_ = op->name;
    ir::Stmt tile = LoopMutator::visit(op);
    outer_loops_.reset();
    for (const auto &[name, address] : std::exchange(pointers_, {})) {
      tile = ir::LetStmt::make(name, address, tile);
    }
    return tile;
  }

  Expr visit(const ir::Load *op) override {
    if (!outer_loops_ || op->type.is_vector() || op->name == tile_) {
      return LoopMutator::visit(op);
    }
    const Expr index = expanded(op->index);
    const IndexSum whole = sum_of(index);
    IndexSum start;
    IndexSum offset{.constant = whole.constant};
    for (const auto &[term, factor] : whole.terms) {
      const auto moves = [&term = term](const ir::For *loop) {
        return ir::expr_uses_var(term, loop->name);
      };
      const bool is_moved = std::ranges::any_of(loops() | std::views::drop(*outer_loops_), moves);
      (is_moved ? offset : start).add(term, factor);
    }
    const auto first = start.expression();
    const auto rest = offset.expression();
    if (!first || !rest || find_nodes<ir::Div>(*first).empty() ||
        !find_nodes<ir::Load>(index).empty()) {
      return LoopMutator::visit(op);
    }
    return ir::Load::make(op->type, pointer_to(address_of(op->name, op->type, *first)), *rest, {},
                          {}, op->predicate, {});
  }

  std::string pointer_to(const Expr &address) {
    const auto found = std::ranges::find_if(
        pointers_, [&](const auto &pointer) { return ir::equal(pointer.second, address); });
    return found != pointers_.end()
               ? found->first
               : pointers_.emplace_back(ir::unique_name("row_start"), address).first;
  }

  std::optional<size_t> outer_loops_;  // within a tile, how many are around it
  std::string tile_;
  std::vector<std::pair<std::string, Expr>> pointers_;
};

// Takes out of a tile what its caller should do: bind the integers that are outside every loop, and
// free its own buffers.
class TakeCallersPart : public ir::IRMutator {
 public:
  std::vector<std::pair<std::string, Expr>> offsets;
  std::vector<ir::Stmt> frees;

 private:
  using IRMutator::visit;

  ir::Stmt visit(const ir::Allocate *op) override {
    inside_.push(op->name);
    return IRMutator::visit(op);
  }

  ir::Stmt visit(const ir::Free *op) override {
    if (inside_.contains(op->name)) {
      return op;
    }
    frees.emplace_back(op);
    return ir::Evaluate::make(0);
  }

  ir::Stmt visit(const ir::For *op) override { return op; }

  ir::Stmt visit(const ir::LetStmt *op) override {
    if (op->value.type() != Halide::Int(32) || !ir::is_pure(op->value) ||
        ir::expr_uses_vars(op->value, inside_)) {
      inside_.push(op->name);
      return IRMutator::visit(op);
    }
    offsets.emplace_back(op->name, op->value);
    return mutate(op->body);
  }

  ir::Scope<> inside_;
};

// A task is the only function that Halide has, and the runtime calls a lone one at once.
class OutlineTiles : public ir::IRMutator {
  using IRMutator::visit;

  ir::Stmt visit(const ir::Allocate *op) override {
    if (!is_tile(op)) {
      return IRMutator::visit(op);
    }
    TakeCallersPart part;
    ir::Stmt call =
        ir::For::make("tile_" + std::to_string(count_++), 0, 1, ir::ForType::Parallel,
                      Halide::Partition::Never, Halide::DeviceAPI::None, part.mutate(ir::Stmt(op)));
    for (const auto &[name, value] : part.offsets | std::views::reverse) {
      call = ir::LetStmt::make(name, value, call);
    }
    part.frees.insert(part.frees.begin(), call);
    return ir::Block::make(part.frees);
  }

  // The suffixes of Halide's unique names can meet those that it gives to functions.
  int count_ = 0;
};

}  // namespace

ir::Stmt optimize_tile_loops(const ir::Stmt &statement) {
  const ir::Stmt prefetched = PanelPrefetcher().mutate(CheckOnce().mutate(statement));
  const ir::Stmt outlined = OutlineTiles().mutate(RowPointers().mutate(prefetched));
  return DropSteps().mutate(RaggedTiles().mutate(outlined));
}

}  // namespace frit
