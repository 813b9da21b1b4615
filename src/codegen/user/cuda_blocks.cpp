#include "codegen/user/cuda_blocks.h"

#include <algorithm>

#include "ir/error.h"
#include "schedules/loops/footprint.h"
#include "schedules/loops/group.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;

// The greatest extents of each Func's storage, where they have constant bounds.
class StorageBounds : public ir::IRVisitor {
 public:
  std::map<std::string, std::vector<int>> extents;

 private:
  using IRVisitor::visit;

  void within(const std::string &name, const ir::Interval &values, const ir::Stmt &body) {
    const ir::ScopedBinding<ir::Interval> binding(scope_, name, values);
    body.accept(this);
  }

  void visit(const ir::LetStmt *op) override {
    within(op->name, ir::find_constant_bounds(op->value, scope_), op->body);
  }

  void visit(const ir::For *op) override {
    const Expr last = ir::simplify(op->min + op->extent - 1);
    within(
        op->name,
        {ir::find_constant_bounds(op->min, scope_).min, ir::find_constant_bounds(last, scope_).max},
        op->body);
  }

  void visit(const ir::Allocate *op) override {
    // A Tuple has an allocation for each part, as NAME.0 and so on.
    std::vector<int> &greatest = extents[op->name.substr(0, op->name.find('.'))];
    greatest.resize(op->extents.size(), 1);
    for (size_t axis = 0; axis < greatest.size(); ++axis) {
      const Expr bound = ir::find_constant_bound(op->extents[axis], ir::Direction::Upper, scope_);
      const auto value = bound.defined() ? ir::as_const_int(bound) : std::nullopt;
      if (!value) {
        fail(
            "compute_at: the size of '{}' has no constant bound; compute it further in, or give it "
            "a bound_storage",
            op->name.substr(0, op->name.find('$')));
      }
      greatest[axis] = std::max(greatest[axis], static_cast<int>(*value));
    }
    op->body.accept(this);
  }

  ir::Scope<ir::Interval> scope_;
};

// Takes a stage's loops of one kind off the GPU, and gives them, innermost first.
std::vector<Var> take_loops(ir::Definition stage, ir::ForType kind) {
  std::vector<Var> loops;
  for (ir::Dim &loop : stage.schedule().dims()) {
    if (loop.for_type == kind) {
      loop.for_type = ir::ForType::Serial;
      loop.device_api = Halide::DeviceAPI::None;
      loops.emplace_back(loop.var.substr(loop.var.rfind('.') + 1));
    }
  }
  return loops;
}

std::vector<ir::Definition> stages_of(const ir::Function &function) {
  std::vector<ir::Definition> stages = function.updates();
  stages.insert(stages.begin(), function.definition());
  return stages;
}

// A serial copy is lowered, with each allocation kept in its own axes.
StorageBounds storage_bounds(const Func &output) {
  auto [outputs, copies] =
      ir::deep_copy({output.function()}, ir::build_environment({output.function()}));
  for (auto &[name, copy] : copies) {
    for (const ir::Definition &stage : stages_of(copy)) {
      take_loops(stage, ir::ForType::GPUBlock);
      take_loops(stage, ir::ForType::GPUThread);
    }
    copy.schedule().memory_type() = Halide::MemoryType::Heap;
  }
  StorageBounds bounds;
  ir::lower_main_stmt(outputs, "sizes", Halide::Target("x86-64-linux-no_asserts-no_bounds_query"))
      .accept(&bounds);
  return bounds;
}

// A block at the edge needs less than the others, and Halide would have the host work out the most.
// So each block gets the storage, and the threads, of the largest.
void fix_sizes(Func func, const std::vector<int> &extents) {
  std::map<std::string, int> greatest;
  for (const ir::StorageDim &axis : func.function().schedule().storage_dims()) {
    const int extent = extents.at(greatest.size());
    greatest[axis.var] = extent;
  }
  for (const auto &[axis, extent] : greatest) {
    func.bound_storage(Var(axis), extent);
  }
  const std::vector<ir::Definition> definitions = stages_of(func.function());
  for (size_t index = 0; index < definitions.size(); ++index) {
    Halide::Stage stage =
        index == 0 ? Halide::Stage(func) : func.update(static_cast<int>(index) - 1);
    const std::vector<ir::Dim> loops = definitions[index].schedule().dims();
    for (const ir::Dim &loop : loops) {
      if (loop.for_type == ir::ForType::GPUThread && greatest.contains(loop.var)) {
        const Var thread(loop.var);
        const Var step;
        stage.split(thread, step, thread, greatest.at(loop.var), Halide::TailStrategy::GuardWithIf);
        stage.serial(step).reorder(step, thread);
      }
    }
  }
}

}  // namespace

void fit_to_cuda_blocks(Func output) {
  const StorageBounds bounds = storage_bounds(output);
  for (const Func &func : funcs_behind(output)) {
    if (bounds.extents.contains(func.name())) {
      fix_sizes(func, bounds.extents.at(func.name()));
    }
  }
  // The one loop keeps the innermost's name, at which Funcs may be computed.
  const std::vector<Var> blocks = take_loops(output.function().definition(), ir::ForType::GPUBlock);
  if (blocks.size() > 1) {
    output.rename(fuse_loops(output, blocks), blocks[0]);
  }
  if (!blocks.empty()) {
    output.gpu_blocks(blocks[0]);
  }
}

}  // namespace frit
