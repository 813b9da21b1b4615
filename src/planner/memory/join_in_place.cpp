#include "planner/memory/join_in_place.h"

#include <algorithm>
#include <ranges>

#include "ir/compose.h"
#include "planner/fusion/legality.h"

namespace frit {
namespace {

constexpr int64_t vector_bytes = 16;

class Joiner {
 public:
  Joiner(Graph &graph, const Machine &machine, const std::map<Value, Buffer> &homes,
         Storage &storage, const std::vector<FusedGroup> &groups)
      : graph_(graph), machine_(machine), storage_(storage), settled_(scattered_into(graph)) {
    std::ranges::copy(std::views::keys(homes), std::inserter(settled_, settled_.end()));
    for (const FusedGroup &group : groups) {
      const bool is_own = std::ranges::any_of(group.members, [&](const auto &member) {
        const Node &node = graph[member.first];
        return node.op == Op::scatter || is_user_layer(node.op) ||
               node.attributes.contains("schedule");
      });
      for (const Value output : group.outputs) {
        leaders_.emplace(output, group.anchor.value_or(output));
      }
      // These were chosen for the layouts that they have.
      if (is_own || !group.per_tile.empty()) {
        settled_.insert(group.outputs.begin(), group.outputs.end());
        std::ranges::copy(std::views::keys(group.reads), std::inserter(settled_, settled_.end()));
      }
    }
  }

  // The groups that take this one's place.
  std::vector<FusedGroup> instead_of(const FusedGroup &group) {
    const Value whole = group.outputs[0];
    if (graph_[whole].op != Op::concat || group.anchor || group.outputs.size() > 1 ||
        !is_free(whole) || !keeps_vectors_whole(whole)) {
      return {group};
    }
    const Node concat = graph_[whole];
    const auto axis = concat.integer("axis");
    std::vector<FusedGroup> copies;
    std::map<Value, Dim> starts;
    double saved = cost_of(graph_, group, machine_);
    Dim start;
    for (Value part : concat.operands) {
      if (!group.reads.contains(part) || starts.contains(part) || !can_move(part, whole)) {
        part = added({.op = Op::copy, .operands = {part}, .layer = concat.layer}, whole);
        copies.push_back(traced(part, group));
        saved -= cost_of(graph_, copies.back(), machine_);
      }
      starts.emplace(part, start);
      start = start + graph_[part].shape[axis];
    }
    if (saved <= 0 || copies.size() == starts.size()) {
      return {group};
    }
    settled_.insert(whole);
    for (const auto &[part, first] : starts) {
      settled_.insert(part);
      storage_.layouts.emplace(part, within(part, whole));
      storage_.parts.emplace(part, Storage::Part{whole, first * bytes_of_slice(whole)});
    }
    return copies;
  }

 private:
  bool is_free(Value value) const {
    return !settled_.contains(value) && !storage_.layouts.contains(value);
  }

  Dim bytes_of_slice(Value whole) const {
    const Shape &shape = graph_[whole].shape;
    return bytes_in(storage_.types[whole],
                    {shape.begin() + graph_[whole].integer("axis") + 1, shape.end()});
  }

  bool keeps_vectors_whole(Value whole) const {
    return std::ranges::all_of(graph_[whole].operands, [&](Value part) {
      const Dim bytes = graph_[part].shape[graph_[whole].integer("axis")] * bytes_of_slice(whole);
      return bytes.constant() && bytes != 0 && always_divides(vector_bytes, bytes);
    });
  }

  bool can_move(Value part, Value whole) {
    return leaders_.contains(part) && is_free(part) &&
           storage_.types[part] == storage_.types[whole] &&
           store_strides(graph_, within(part, whole), loops_of(graph_[leaders_.at(part)]));
  }

  Value within(Value part, Value whole) {
    return added(view_with_gaps(graph_, part, graph_[whole].shape), whole);
  }

  Value added(Node node, Value whole) {
    storage_.types.push_back(storage_.types[whole]);
    storage_.rounded.push_back(false);
    node.type = graph_[whole].type;
    node.shape = node.op == Op::copy ? graph_[node.operands[0]].shape : node.shape;
    return graph_.add(std::move(node));
  }

  FusedGroup traced(Value copy, const FusedGroup &concat) const {
    std::vector<bool> stored(graph_.size());
    for (const auto &[value, evaluations] : concat.reads) {
      stored[value] = true;
    }
    return trace_group(graph_, stored, {copy}, machine_, largest_group);
  }

  Graph &graph_;
  const Machine &machine_;
  Storage &storage_;
  std::set<Value> settled_;
  std::map<Value, Value> leaders_;  // for each stored value, the node whose loops make it
};

}  // namespace

void join_in_place(Graph &graph, const Machine &machine, const std::map<Value, Buffer> &homes,
                   Storage &storage, Grouping &grouping) {
  Joiner joiner(graph, machine, homes, storage, grouping.groups);
  std::vector<FusedGroup> groups;
  std::vector<std::optional<size_t>> positions;  // of each old group that stays
  std::set<Value> joined;
  for (const FusedGroup &group : grouping.groups) {
    const std::vector<FusedGroup> others = joiner.instead_of(group);
    const bool stays = others.size() == 1 && others[0].outputs == group.outputs;
    positions.push_back(stays ? std::optional(groups.size()) : std::nullopt);
    if (!stays) {
      joined.insert(group.outputs[0]);
    }
    groups.insert(groups.end(), others.begin(), others.end());
  }
  grouping.groups = std::move(groups);
  std::erase_if(grouping.cuts, [&](const Cut &cut) {
    return !positions[cut.reader] || joined.contains(cut.value);
  });
  for (Cut &cut : grouping.cuts) {
    cut.reader = positions[cut.reader].value();
  }
}

}  // namespace frit
