#include "planner/fusion/describe.h"

#include <algorithm>

namespace frit {
namespace {

std::string label_of(const Node &node) {
  return node.layer.empty() ? std::string(name_of(node.op)) : node.layer;
}

Launch describe(const Graph &graph, const FusedGroup &group) {
  Launch launch{.kind = std::string(group.anchor ? name_of(graph[*group.anchor].op) : "pointwise")};
  for (const auto &[value, evaluations] : group.members) {
    const Node &node = graph[value];
    if (node.op == Op::matmul && node.attributes.contains("epsilon")) {
      launch.ops.emplace_back(name_of(Op::rms_norm));
    }
    if (node.op != Op::reindex) {
      launch.ops.emplace_back(name_of(node.op));
    }
    if (!node.layer.empty() && std::ranges::count(launch.layers, node.layer) == 0) {
      launch.layers.push_back(node.layer);
    }
  }
  return launch;
}

}  // namespace

Boundary describe_cut(const Graph &graph, const Grouping &grouping, const Cut &cut) {
  const FusedGroup &reader = grouping.groups[cut.reader];
  return {label_of(graph[cut.value]), label_of(graph[reader.anchor.value_or(reader.outputs[0])]),
          cut.reason};
}

std::vector<Launch> describe_groups(const Graph &graph, const Grouping &grouping) {
  std::vector<Launch> launches;
  std::map<Value, size_t> writers;
  for (const FusedGroup &group : grouping.groups) {
    for (const Value output : group.outputs) {
      writers.emplace(output, launches.size());
    }
    launches.push_back(describe(graph, group));
  }
  for (const Cut &cut : grouping.cuts) {
    launches[writers.at(cut.value)].boundaries.push_back(describe_cut(graph, grouping, cut));
  }
  return launches;
}

}  // namespace frit
