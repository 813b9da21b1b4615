#include "schedules/cuda/scatter/choose.h"

#include <algorithm>
#include <bit>

#include "ir/compose.h"
#include "schedules/any/scatters.h"
#include "schedules/cuda/scatter/lower.h"
#include "schedules/cuda/scatter/unorder_scatters.h"
#include "schedules/machines.h"

namespace frit::cuda {
namespace {

Graph prepare(const Graph &graph, const Machine & /*machine*/, Joining /*joining*/) {
  return unorder_scatters(graph);
}

// Every owner reads all the indices, and must not check each of them again.
double prologue_cost(const Graph &graph, const FusedGroup &group, const Machine &machine) {
  const Node &anchor = graph[group.anchor.value()];
  if (anchor.op != Op::scatter || anchor.text("combine") == "replace" ||
      anchor.attributes.contains("grouped")) {
    return 0;
  }
  const Value indices = view_of(graph, anchor.operands[1]).source;
  const double count = nominal(element_count(graph[indices].shape));
  const bool is_shared = count < nominal(element_count(graph[anchor.operands[1]].shape));
  return is_shared && group.members.contains(indices)
             ? 1024 * 8 * count / machine.additions_per_microsecond + machine.launch_microseconds
             : 0;
}

Answer choose(const Fusion &fusion) {
  if (!fusion.has(Op::scatter)) {
    return not_for(fusion);
  }
  if (fusion.anchor.value().attributes.contains("unordered")) {
    return Choice{"a thread an update", roofline(fusion, 0.5), ScatterTiling{}};
  }
  if (fusion.anchor.value().attributes.contains("grouped")) {
    return Choice{"a thread a run of equal indices", roofline(fusion, 0.5), ScatterTiling{}};
  }
  if (!scatters_rows(fusion, /*shortest=*/2)) {
    return Choice{"a thread a line", roofline(fusion, 0.05), ScatterTiling{}};
  }
  // More owners shorten each thread's chain of updates, but each of them reads all the indices.
  const int loop = sequential_loop(fusion);
  const double line =
      nominal(element_count(fusion.extents)) / std::max(nominal(fusion.extents[loop]), 1.0);
  const int wanted = line > 4096 ? 64 : line > 1024 ? 256 : 1024;
  const auto owners = static_cast<int>(std::bit_floor<unsigned>(
      at_most(fusion.extents[loop], fusion.parameter("owners", wanted, {16, 64, 256, 1024}))));
  return Choice{"rows shared among owners", roofline(fusion, 0.2), ScatterTiling{owners}};
}

}  // namespace

const KernelFamily scatter_family = {.name = "scatter",
                                     .choose = choose,
                                     .lower = lower_scatter,
                                     .prepare = prepare,
                                     .prologue_cost = prologue_cost};

}  // namespace frit::cuda
