#include "schedules/cuda/scatter/choose.h"

#include <bit>

#include "schedules/any/scatters.h"
#include "schedules/cuda/scatter/unorder_scatters.h"
#include "schedules/machines.h"

namespace frit::cuda {
namespace {

Graph prepare(const Graph &graph, const Machine & /*machine*/, bool /*may_join_layers*/) {
  return unorder_scatters(graph);
}

Answer choose(const Fusion &fusion) {
  if (!fusion.has(Op::scatter)) {
    return not_for(fusion);
  }
  if (fusion.anchor.value().attributes.contains("unordered")) {
    return Choice{"a thread an update", roofline(fusion, 0.5), ScatterTiling{}};
  }
  if (!scatters_rows(fusion)) {
    return Choice{"a thread a line", roofline(fusion, 0.05), ScatterTiling{}};
  }
  // More owners shorten each thread's chain of updates, but each of them reads all the indices.
  const auto owners = static_cast<int>(std::bit_floor<unsigned>(
      at_most(fusion.extents[sequential_loop(fusion)], fusion.parameter("owners", {256, 16, 64}))));
  return Choice{"rows shared among owners", roofline(fusion, 0.2), ScatterTiling{owners}};
}

}  // namespace

const KernelFamily scatter_family = {.name = "scatter", .choose = choose, .prepare = prepare};

}  // namespace frit::cuda
