#include "codegen/cuda/pair_loads.h"

#include <set>

#include "codegen/find_nodes.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;

std::optional<int> parity_of(const ir::Load &load) {
  const bool is_known = load.type.is_scalar() && load.type.bytes() == 2 &&
                        ir::is_const_one(load.predicate) && load.alignment.modulus > 0 &&
                        load.alignment.modulus % 2 == 0;
  return is_known ? std::optional<int>(load.alignment.remainder % 2) : std::nullopt;
}

class PairLoads : public ir::IRMutator {
 public:
  std::set<std::string> buffers;

 private:
  using IRMutator::visit;

  Expr visit(const ir::Load *op) override {
    const std::optional<int> parity = parity_of(*op);
    if (!parity || !buffers.contains(op->name)) {
      return IRMutator::visit(op);
    }
    const Expr pair = ir::Ramp::make(ir::simplify(mutate(op->index) - *parity), 1, 2);
    return ir::Shuffle::make_extract_element(
        ir::Load::make(op->type.with_lanes(2), op->name, pair, op->image, op->param,
                       ir::const_true(2), {2, 0}),
        *parity);
  }
};

}  // namespace

ir::Stmt pair_loads(const ir::Stmt &statement, const KernelPipeline &pipeline) {
  std::set<std::pair<std::string, std::optional<int>>> seen;
  for (const ir::Load *load : find_nodes<ir::Load>(statement)) {
    seen.emplace(load->name, parity_of(*load));
  }
  const Graph &kernel = *pipeline.group.kernel;
  const std::vector<Value> inputs = kernel.nodes_of(Op::input);
  PairLoads pairs;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const std::string &name = pipeline.inputs[index].name();
    if (seen.contains({name, 0}) && seen.contains({name, 1}) &&
        always_divides(2, element_count(kernel[inputs[index]].shape))) {
      pairs.buffers.insert(name);
    }
  }
  return pairs.mutate(statement);
}

}  // namespace frit
