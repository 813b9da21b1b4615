#include "codegen/cuda/extras.h"

#include <algorithm>

namespace frit {
namespace {

namespace ir = Halide::Internal;

class LoadFinder : public ir::IRGraphVisitor {
 public:
  bool found = false;

 private:
  using IRGraphVisitor::visit;
  void visit(const ir::Load * /*op*/) override { found = true; }
};

}  // namespace

std::string Extras::name_of(size_t position) {
  return "extra_" + std::to_string(position);
}

Expr Extras::visit(const ir::Load *op) {
  LoadFinder in_index;
  op->index.accept(&in_index);
  // Only the kernel's inputs are parameters.
  if (!op->param.defined() || in_index.found) {
    return IRGraphMutator::visit(op);
  }
  const auto found =
      std::ranges::find_if(loads_, [&](const Expr &load) { return ir::graph_equal(load, op); });
  const size_t position = found - loads_.begin();
  if (found == loads_.end()) {
    loads_.emplace_back(op);
  }
  return ir::Load::make(op->type, name_of(position), index_, {}, {}, ir::const_true(), {});
}

// A branch may guard its loads.
Expr Extras::visit(const ir::Call *op) {
  return op->is_intrinsic(ir::Call::if_then_else) ? op : IRGraphMutator::visit(op);
}

}  // namespace frit
