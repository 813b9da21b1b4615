#include "passes/channels.h"

namespace frit::inline matching {
namespace {

bool depends_on_axis_alone(const Indices &indices, int position) {
  bool alone = true;
  for (const Dim &index : indices) {
    index.for_each_atom([&](const Atom &atom) {
      if (atom.kind == Atom::Kind::symbol ||
          (atom.kind == Atom::Kind::axis && atom.position != position)) {
        alone = false;
      }
    });
  }
  return alone;
}

}  // namespace

std::optional<ChannelMap> channel_map_of(const Graph &graph, Value value, Op op,
                                         const std::vector<bool> &at_load) {
  const Node &node = graph[value];
  if (node.op != op || node.shape.empty() || !node.shape.back().constant()) {
    return std::nullopt;
  }
  for (const size_t side : {1, 0}) {
    const Access operand(graph, node.operands[side]);
    if (at_load[operand.value()] && depends_on_axis_alone(operand.indices(), node.rank() - 1)) {
      const Indices axes(node.shape.size(), axes_of({node.shape.back()})[0]);
      return ChannelMap{node.operands[1 - side], operand.over(axes)};
    }
  }
  return std::nullopt;
}

}  // namespace frit::inline matching
