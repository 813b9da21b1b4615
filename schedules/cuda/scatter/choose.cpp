#include "schedules/cuda/scatter/lower.h"
#include "schedules/cuda/scatter/unorder_scatters.h"
#include "schedules/machines.h"

namespace frit::cuda {
namespace {

Graph prepare(const Graph &graph, const Machine & /*machine*/, Joining /*joining*/) {
  return unorder_scatters(graph);
}

Answer choose(const Fusion &fusion) {
  if (!fusion.has(Op::scatter)) {
    return not_for(fusion);
  }
  if (fusion.anchor.value().attributes.contains("unordered")) {
    return Choice{"a thread an update", roofline(fusion, 0.5)};
  }
  if (fusion.anchor.value().attributes.contains("grouped")) {
    return Choice{"a thread a run of equal indices", roofline(fusion, 0.5)};
  }
  return Choice{"a thread a line", roofline(fusion, 0.05)};
}

}  // namespace

const KernelFamily scatter_family = {
    .name = "scatter", .choose = choose, .lower = lower_scatter, .prepare = prepare};

}  // namespace frit::cuda
