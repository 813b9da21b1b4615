#include "planner/control/overlap.h"

#include <algorithm>

#include "ir/collectives.h"
#include "ir/compose.h"
#include "ir/error.h"
#include "kernel/machine.h"

namespace frit {
namespace {

// Of the collectives that are under way, unless those are only two.
constexpr double most_bytes = 256 << 20;

struct InFlight {
  Value start = 0;
  Value wait = 0;
  double bytes = 0;
};

std::vector<InFlight> collectives_of(const Graph &graph) {
  std::vector<InFlight> transfers;
  for (const Value wait : graph.nodes_of(Op::wait)) {
    const Node &start = graph[graph[wait].operands[0]];
    const Node &operand = graph[start.operands[0]];
    const double elements = std::max(nominal(element_count(operand.shape)),
                                     nominal(element_count(collective_shape(start, operand))));
    transfers.push_back({graph[wait].operands[0], wait, elements * bytes_of(operand.type)});
  }
  return transfers;
}

}  // namespace

void overlap_collectives(const Graph &graph, std::vector<int> &blocks) {
  const std::vector<InFlight> transfers = collectives_of(graph);
  if (transfers.empty()) {
    return;
  }
  require(graph.nodes_of(Op::region).empty() && graph.nodes_of(Op::bind).empty(),
          "a model with collectives cannot have branches, loops or sizes that the data decide");
  const std::vector<size_t> needs = waits_before(graph);
  int block = 0;
  size_t waited = 0;
  double held = 0;
  const auto wait = [&] {
    held -= transfers[waited].bytes;
    blocks[transfers[waited++].wait] = block++;
  };
  for (size_t index = 0; index < transfers.size(); ++index) {
    held += transfers[index].bytes;
    while (waited < needs[transfers[index].start] || (held > most_bytes && waited + 1 < index)) {
      wait();
    }
    blocks[transfers[index].start] = block++;
  }
  while (waited < transfers.size()) {
    wait();
  }

  // What is cheap waits to fuse with its reader, unless it can be an epilogue.
  std::vector<bool> is_early(graph.size());
  for (Value value = 0; value < graph.size(); ++value) {
    const Node &node = graph[value];
    const OpClass kind = class_of(node.op);
    const auto leads = [&](Value x) { return is_early[x] && needs[x] == needs[value]; };
    is_early[value] = needs[value] < transfers.size() &&
                      (kind == OpClass::contraction || kind == OpClass::attention ||
                       (kind <= OpClass::map && std::ranges::any_of(node.operands, leads)));
    if (is_early[value]) {
      blocks[value] = blocks[transfers[needs[value]].wait];
    }
  }
}

}  // namespace frit
