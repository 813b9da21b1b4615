#include "planner/fusion/fusion.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <numeric>
#include <queue>
#include <unordered_map>
#include <unordered_set>

#include "ir/compose.h"
#include "planner/fusion/legality.h"
#include "planner/kernel.h"

namespace frit {
namespace {

// A group is known by the value that it started from.
using GroupId = Value;
constexpr GroupId every_reader = -1;

// These keep the time linear in the graph's size. The moves of a group with more readers than the
// first are weighed again only when no others are left. A reader that waits for more groups than
// the second, beside its producer, is not made its epilogue. No siblings are sought among more
// readers than the third.
constexpr size_t many_readers = 128;
constexpr size_t most_groups_between = 512;
constexpr size_t most_siblings = 16;

// With `every_reader` as its consumer, a move inlines its producer.
struct Move {
  double gain = 0;
  GroupId producer = 0;
  GroupId consumer = every_reader;

  // Ties go to the earlier producer, and then to an epilogue.
  bool operator<(const Move &other) const {
    return std::tuple(gain, -producer, consumer) <
           std::tuple(other.gain, -other.producer, other.consumer);
  }
};

// What a move would do.
struct Outcome {
  Refusal refusal;
  double gain = 0;
  GroupId removed = 0;
  std::map<GroupId, FusedGroup> changed;
  std::vector<Value> unstored;
};

class Fuser {
 public:
  Fuser(const Graph &graph, const Machine &machine, const FusionRules &rules)
      : graph_(graph),
        machine_(machine),
        rules_(rules),
        stored_(graph.size()),
        pinned_(scattered_into(graph)),
        readers_(graph.size()),
        levels_(graph.size()) {
    std::iota(levels_.begin(), levels_.end(), 0);
    for (const Value result : graph.results()) {
      const Value source = view_of(graph, result).source;
      pinned_.insert(source);
      if (source != result) {
        layouts_.emplace(source, result);
      }
    }
    for (Value value = 0; value < graph.size(); ++value) {
      const Node &node = graph[value];
      stored_[value] = node.op != Op::reindex;
      if (is_stored_copy(node)) {
        pinned_.insert(value);
      }
      if (stored_[value] && class_of(node.op) != OpClass::source) {
        insert(value,
               trace_group(graph, stored_, {value}, machine, std::numeric_limits<int>::max()));
      }
    }
  }

  void fuse() {
    for (const auto &[id, group] : groups_) {
      propose_moves_from(id);
    }
    while (!moves_.empty()) {
      const Move move = moves_.top();
      moves_.pop();
      consider(move);
      while (moves_.empty() && !postponed_.empty()) {
        if (const GroupId id = postponed_.extract(postponed_.begin()).value();
            groups_.contains(id)) {
          propose_moves_from(id);
        }
      }
    }
  }

  Grouping finish(bool was_fused) {
    Grouping grouping;
    for (const GroupId id : running_order()) {
      for (const auto &[value, evaluations] : groups_.at(id).reads) {
        if (writers_.contains(value)) {
          grouping.cuts.push_back(
              {value, grouping.groups.size(),
               was_fused ? reason_for(writers_.at(value), id) : "fusion is off"});
        }
      }
      grouping.groups.push_back(groups_.at(id));
    }
    grouping.layouts = layouts_;
    return grouping;
  }

 private:
  void consider(const Move &move) {
    const auto between = is_current(move) ? groups_between(move) : std::nullopt;
    if (!between) {
      return;
    }
    Outcome outcome = try_move(move);
    if (outcome.refusal) {
      return;
    }
    if (outcome.gain < move.gain) {
      moves_.push({outcome.gain, move.producer, move.consumer});
      return;
    }
    for (const GroupId id : *between) {
      levels_[id] = levels_[move.producer];
    }
    apply(std::move(outcome));
  }

  void insert(GroupId id, FusedGroup group) {
    for (const Value output : group.outputs) {
      writers_[output] = id;
    }
    for (const auto &[value, evaluations] : group.reads) {
      readers_[value].insert(id);
    }
    groups_[id] = std::move(group);
  }

  void erase(GroupId id) {
    for (const Value output : groups_.at(id).outputs) {
      writers_.erase(output);
    }
    for (const auto &[value, evaluations] : groups_.at(id).reads) {
      readers_[value].erase(id);
    }
    groups_.erase(id);
  }

  std::set<GroupId> consumers_of(GroupId id) const {
    std::set<GroupId> consumers;
    for (const Value output : groups_.at(id).outputs) {
      consumers.insert(readers_[output].begin(), readers_[output].end());
    }
    return consumers;
  }

  std::set<GroupId> producers_of(GroupId id) const {
    std::set<GroupId> producers;
    for (const auto &[value, evaluations] : groups_.at(id).reads) {
      if (const auto writer = writers_.find(value); writer != writers_.end()) {
        producers.insert(writer->second);
      }
    }
    return producers;
  }

  bool is_current(const Move &move) const {
    const auto is_read = [&](Value output) { return readers_[output].contains(move.consumer); };
    return groups_.contains(move.producer) &&
           (move.consumer == every_reader ||
            std::ranges::any_of(groups_.at(move.producer).outputs, is_read) ||
            (reduces(move.producer) && reduces(move.consumer) &&
             levels_[move.producer] < levels_[move.consumer]));
  }

  bool reduces(GroupId id) const {
    const auto found = groups_.find(id);
    return found != groups_.end() && found->second.anchor &&
           graph_[*found->second.anchor].op == Op::reduce;
  }

  // A reduction can run beside another that reads the same input, or from the same kernel.
  void propose_siblings(GroupId id) {
    if (!reduces(id)) {
      return;
    }
    std::set<GroupId> siblings;
    for (const auto &[value, evaluations] : groups_.at(id).reads) {
      const auto writer = writers_.find(value);
      for (const Value read :
           writer == writers_.end() ? std::vector{value} : groups_.at(writer->second).outputs) {
        if (readers_[read].size() <= most_siblings) {
          siblings.insert(readers_[read].begin(), readers_[read].end());
        }
      }
    }
    for (const GroupId other : siblings) {
      if (reduces(other) && levels_[other] != levels_[id]) {
        const bool is_first = levels_[id] < levels_[other];
        propose({.producer = is_first ? id : other, .consumer = is_first ? other : id});
      }
    }
  }

  bool has_many_readers(GroupId id) const {
    return std::ranges::any_of(groups_.at(id).outputs, [&](Value output) {
      return readers_[output].size() > many_readers;
    });
  }

  // Whether the move would join an output of its producer with a reader of it.
  bool joins(const Move &move, Value output, GroupId reader) const {
    return readers_[output].contains(reader) &&
           (move.consumer == every_reader || move.consumer == reader);
  }

  bool crosses_boundary(const Move &move) const {
    return std::ranges::any_of(groups_.at(move.producer).outputs, [&](Value output) {
      return rules_.stored.contains(output) &&
             (move.consumer == every_reader || joins(move, output, move.consumer));
    });
  }

  bool is_forced(const Move &move) const {
    for (const std::set<Value> &nodes : rules_.together) {
      const auto is_named = [&](const auto &member) { return nodes.contains(member.first); };
      for (const Value output : groups_.at(move.producer).outputs) {
        for (const GroupId reader : readers_[output]) {
          if (nodes.contains(output) && joins(move, output, reader) &&
              std::ranges::any_of(groups_.at(reader).members, is_named)) {
            return true;
          }
        }
      }
    }
    return false;
  }

  bool goes_into_anchor(GroupId id) const {
    const std::set<GroupId> consumers = consumers_of(id);
    const FusedGroup &producer = groups_.at(id);
    return consumers.size() == 1 && !pinned_.contains(producer.outputs[0]) &&
           can_pair(&KernelFamily::inlines_anchor, graph_, producer, groups_.at(*consumers.begin()),
                    machine_);
  }

  Outcome try_move(const Move &move) {
    const FusedGroup &producer = groups_.at(move.producer);
    if (crosses_boundary(move)) {
      return {.refusal = "the model asks for a boundary here"};
    }
    if (move.consumer == every_reader) {
      if (auto refusal = check_inlining(graph_, producer, pinned_.contains(producer.outputs[0]));
          refusal && !goes_into_anchor(move.producer)) {
        return {.refusal = refusal};
      }
      Outcome outcome{.removed = move.producer, .unstored = producer.outputs};
      for (const GroupId consumer : consumers_of(move.producer)) {
        outcome.changed[consumer].outputs = groups_.at(consumer).outputs;
      }
      return priced(std::move(outcome), is_forced(move));
    }

    const FusedGroup &consumer = groups_.at(move.consumer);
    if (auto refusal = check_epilogue(graph_, producer, consumer, layouts_, machine_)) {
      return {.refusal = refusal};
    }
    Outcome outcome{.removed = move.consumer};
    std::vector<Value> &outputs = outcome.changed[move.producer].outputs;
    for (const Value output : producer.outputs) {
      const bool is_private =
          !pinned_.contains(output) && readers_[output] == std::set{move.consumer};
      (is_private ? outcome.unstored : outputs).push_back(output);
    }
    outputs.insert(outputs.end(), consumer.outputs.begin(), consumer.outputs.end());
    outcome = priced(std::move(outcome), is_forced(move));
    // A reduction that came to wait for more might no longer join another, so that move goes first.
    if (reduces(move.producer) && !consumer.anchor && producers_of(move.consumer).size() > 1) {
      outcome.gain /= 16;
    }
    return outcome;
  }

  // Traces the changed groups, of which only the outputs are given, and compares the costs.
  Outcome priced(Outcome outcome, bool is_forced) {
    set_stored(outcome.unstored, false);
    outcome.gain = time_of(groups_.at(outcome.removed));
    for (auto &[id, group] : outcome.changed) {
      group = trace_group(graph_, stored_, group.outputs, machine_, largest_group);
      outcome.gain += time_of(groups_.at(id)) - time_of(group);
      outcome.refusal = outcome.refusal ? outcome.refusal : check_group(graph_, group);
    }
    set_stored(outcome.unstored, true);
    outcome.gain += is_forced ? forced_gain : 0;
    if (!outcome.refusal && outcome.gain <= 0) {
      outcome.refusal = fmt::format(
          "the repeated work would cost about {:.3g} µs more than it saves", -outcome.gain);
    }
    return outcome;
  }

  double time_of(const FusedGroup &group) const { return cost_of(graph_, group, machine_); }

  void set_stored(const std::vector<Value> &values, bool is_stored) {
    for (const Value value : values) {
      stored_[value] = is_stored;
    }
  }

  // The groups that an epilogue's producer would newly wait for, of those not below its level.
  // Nothing if one of them waits for the producer, which would close a cycle.
  std::optional<std::unordered_set<GroupId>> groups_between(const Move &move) const {
    std::unordered_set<GroupId> between;
    for (std::vector pending(move.consumer == every_reader ? 0 : 1, move.consumer);
         !pending.empty();) {
      const GroupId id = pending.back();
      pending.pop_back();
      for (const GroupId earlier : producers_of(id)) {
        if (earlier == move.producer ? id != move.consumer : between.size() > most_groups_between) {
          return std::nullopt;
        }
        if (earlier != move.producer && levels_[earlier] >= levels_[move.producer] &&
            between.insert(earlier).second) {
          pending.push_back(earlier);
        }
      }
    }
    return between;
  }

  void apply(Outcome outcome) {
    erase(outcome.removed);
    set_stored(outcome.unstored, false);
    for (auto &[id, group] : outcome.changed) {
      erase(id);
      insert(id, std::move(group));
    }
    for (const auto &[id, group] : outcome.changed) {
      if (has_many_readers(id)) {
        postponed_.insert(id);
      } else {
        propose_moves_from(id);
      }
      for (const GroupId producer : producers_of(id)) {
        if (has_many_readers(producer)) {
          postponed_.insert(producer);
        } else {
          propose({.producer = producer});
          propose({.producer = producer, .consumer = id});
        }
      }
    }
  }

  void propose_moves_from(GroupId producer) {
    propose({.producer = producer});
    for (const GroupId consumer : consumers_of(producer)) {
      propose({.producer = producer, .consumer = consumer});
    }
    propose_siblings(producer);
  }

  void propose(const Move &move) {
    if (const Outcome outcome = try_move(move); !outcome.refusal) {
      moves_.push({outcome.gain, move.producer, move.consumer});
    }
  }

  std::string reason_for(GroupId producer, GroupId consumer) {
    std::string reason = try_move({.producer = producer, .consumer = consumer})
                             .refusal.value_or("the reader also waits for a kernel that needs it");
    if (!groups_.at(producer).anchor && !crosses_boundary({.producer = producer})) {
      if (!not_inlined_.contains(producer)) {
        not_inlined_[producer] = try_move({.producer = producer}).refusal;
      }
      if (const Refusal &refusal = not_inlined_[producer]) {
        reason += "; not inlined, as " + *refusal;
      }
    }
    return reason;
  }

  // As near to the graph's own order as the groups allow, which keeps lifetimes short.
  std::vector<GroupId> running_order() const {
    std::map<GroupId, size_t> waiting;
    std::set<GroupId> ready;
    for (const auto &[id, group] : groups_) {
      waiting[id] = producers_of(id).size();
      if (waiting[id] == 0) {
        ready.insert(id);
      }
    }
    std::vector<GroupId> order;
    while (!ready.empty()) {
      order.push_back(ready.extract(ready.begin()).value());
      for (const GroupId consumer : consumers_of(order.back())) {
        if (--waiting[consumer] == 0) {
          ready.insert(consumer);
        }
      }
    }
    return order;
  }

  const Graph &graph_;
  const Machine &machine_;
  const FusionRules &rules_;
  std::vector<bool> stored_;
  std::set<Value> pinned_;  // stored whatever the cost
  Layouts layouts_;
  std::map<GroupId, FusedGroup> groups_;
  std::unordered_map<Value, GroupId> writers_;
  std::vector<std::set<GroupId>> readers_;
  // By group. None is lower than that of a group that it waits for.
  std::vector<int> levels_;
  std::priority_queue<Move> moves_;
  std::set<GroupId> postponed_;
  std::map<GroupId, Refusal> not_inlined_;
};

// Results that share only an input are joined by no move, yet listed ones must be written together.
std::optional<FusedGroup> as_one_group(const Graph &graph, const Machine &machine) {
  const std::vector<Value> results = graph.results();
  std::vector<bool> stored;
  for (Value value = 0; value < graph.size(); ++value) {
    if (is_anchor(graph[value].op)) {
      return std::nullopt;
    }
    stored.push_back(class_of(graph[value].op) == OpClass::source);
  }
  const auto fits = [&](Value result) {
    return graph[result].op != Op::reindex && graph[result].shape == graph[results[0]].shape;
  };
  if (results.empty() || !std::ranges::all_of(results, fits)) {
    return std::nullopt;
  }
  FusedGroup group = trace_group(graph, stored, results, machine, largest_group);
  return check_group(graph, group) ? std::nullopt : std::optional(std::move(group));
}

}  // namespace

Grouping group_nodes(const Graph &graph, const Machine &machine, bool fuse,
                     const FusionRules &rules) {
  if (const auto group = is_multi_tensor(graph) ? as_one_group(graph, machine) : std::nullopt) {
    return {.groups = {*group}};
  }
  Fuser fuser(graph, machine, rules);
  if (fuse) {
    fuser.fuse();
  }
  return fuser.finish(fuse);
}

}  // namespace frit
