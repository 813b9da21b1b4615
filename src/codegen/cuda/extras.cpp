#include "codegen/cuda/extras.h"

#include <algorithm>

#include "codegen/find_nodes.h"

namespace frit {

namespace ir = Halide::Internal;

std::string Extras::name_of(size_t position) {
  return "extra_" + std::to_string(position);
}

Expr Extras::visit(const ir::Load *op) {
  // Only the kernel's inputs are parameters.
  if (!op->param.defined() || !find_nodes<ir::Load>(op->index).empty()) {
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
