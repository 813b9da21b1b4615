#include "schedules/any/scatters.h"
#include "schedules/machines.h"

namespace frit::cpu {
namespace {

std::optional<Value> lower(Graph &graph, const Node &node, const Machine & /*machine*/) {
  return node.op == Op::scatter && element_count(node.shape) != 0 ? slices_as_rows(graph, node)
                                                                  : std::nullopt;
}

Answer choose(const Fusion &fusion) {
  if (!fusion.has(Op::scatter)) {
    return not_for(fusion);
  }
  return Choice{scatters_rows(fusion) ? "columns a task" : "lines in order",
                roofline(fusion, 0.25)};
}

}  // namespace

const KernelFamily scatter_family = {.name = "scatter", .choose = choose, .lower = lower};

}  // namespace frit::cpu
