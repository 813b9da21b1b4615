#include "passes/merge_matmuls.h"

#include <algorithm>
#include <map>

#include "ir/compose.h"
#include "passes/channels.h"

namespace frit {
namespace {

struct Member {
  Value matmul = 0;
  std::optional<Access> bias;
  Value result = 0;  // the matmul, or its sum with the bias
};

using Members = std::vector<Member>;

Member member_of(const Graph &graph, Value matmul, const Readers &readers,
                 const std::vector<bool> &at_load) {
  if (const auto reader = readers.only(matmul)) {
    if (const auto sum = channel_map_of(graph, *reader, Op::add, at_load)) {
      return {matmul, sum->channels, *reader};
    }
  }
  return {matmul, std::nullopt, matmul};
}

// As a slice, a result could neither go straight into an epilogue nor be stored as an output.
bool can_be_slice(const Graph &graph, Value value, const Readers &readers) {
  return !readers.is_result(value) && std::ranges::any_of(readers.nodes(value), [&](Value reader) {
    return class_of(graph[reader].op) != OpClass::map;
  });
}

// Joining more weights takes a kernel that is slow to compile, and saves next to nothing.
constexpr size_t most_members = 8;

// By their first matmuls.
std::map<Value, Members> find_groups(const Graph &graph, const std::vector<bool> &at_load) {
  const Readers readers(graph);
  std::map<Value, Members> groups;
  std::map<Value, Value> open;  // for each left operand, its latest group
  for (const Value matmul : graph.nodes_of(Op::matmul)) {
    const std::vector<Value> &operands = graph[matmul].operands;
    if (!at_load[matmul] && at_load[operands[1]] && graph[matmul].attributes.empty()) {
      const Member member = member_of(graph, matmul, readers, at_load);
      if (can_be_slice(graph, member.result, readers)) {
        Value &first = open.try_emplace(operands[0], matmul).first->second;
        first = groups[first].size() < most_members ? first : matmul;
        groups[first].push_back(member);
      }
    }
  }
  std::erase_if(groups, [](const auto &group) { return group.second.size() < 2; });
  return groups;
}

void merge(Rebuilder &rebuilder, const Graph &old, const Members &members) {
  Graph &graph = rebuilder.graph;
  const Node &first = old[members[0].matmul];
  const int axis = first.rank() - 1;
  std::vector<Value> weights;
  std::vector<Value> biases;
  std::string layer;
  for (const Member &member : members) {
    const Node &node = old[member.matmul];
    const Shape columns = {node.shape.back()};
    weights.push_back(rebuilder[node.operands[1]]);
    // Adding -0 changes no value, where adding 0 would change -0.
    biases.push_back(member.bias ? member.bias->build(rebuilder, columns)
                                 : filled(graph, node.type, columns, -0.0));
    layer += (layer.empty() ? "" : " + ") + node.layer;
  }

  const Value joined = concat(graph, weights, axis, layer);
  Value whole = graph.add(Op::matmul, {rebuilder[first.operands[0]], joined}, {}, layer);
  if (std::ranges::any_of(members, [](const Member &member) { return member.bias.has_value(); })) {
    const Shape shape = graph[whole].shape;
    const Value bias = concat(graph, biases, 0, layer);
    whole = graph.add(Op::add, {whole, broadcast(graph, bias, shape)}, {}, layer);
  }

  Dim start = 0;
  for (const Member &member : members) {
    const Dim &columns = old[member.matmul].shape.back();
    const Value part = slice(graph, whole, axis, start, columns);
    // Nothing but its bias reads a matmul that has one, so the matmul needs no value of its own.
    rebuilder.replace(member.matmul, part);
    rebuilder.replace(member.result, part);
    start = start + columns;
  }
}

}  // namespace

Graph merge_matmuls(const Graph &graph) {
  const std::vector<bool> at_load = known_at_load(graph);
  const std::map<Value, Members> groups = find_groups(graph, at_load);
  if (groups.empty()) {
    return graph;
  }
  Rebuilder rebuilder(graph);
  // A group's first matmul needs the weights of its last.
  for (Value value = 0; value < graph.size(); ++value) {
    if (at_load[value]) {
      rebuilder.copy(value);
    }
  }
  for (Value value = 0; value < graph.size(); ++value) {
    if (rebuilder.has(value)) {
      continue;
    }
    if (const auto group = groups.find(value); group != groups.end()) {
      merge(rebuilder, graph, group->second);
    } else {
      rebuilder.copy(value);
    }
  }
  return rebuilder.finish();
}

}  // namespace frit
