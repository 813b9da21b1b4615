#include "planner/fusion/close_calls.h"

#include <algorithm>
#include <utility>

#include "ir/compose.h"
#include "ir/text.h"
#include "planner/fusion/legality.h"
#include "planner/memory/arena.h"

namespace frit {
namespace {

// A call is close if the work that fusing repeats is within this factor of the launch that it
// saves.
constexpr double closeness = 4;

// Both ways to make one value.
struct Ways {
  Value value = 0;
  bool is_fused = false;
  std::vector<size_t> positions;  // of the groups that read it or compute it again
  FusedGroup producer;
  std::vector<FusedGroup> readers;
  std::vector<FusedGroup> fused;
};

class Settler {
 public:
  Settler(const Graph &graph, const Machine &machine, const Storage &storage,
          const std::map<Value, Buffer> &homes, const std::vector<FusedGroup> &groups)
      : graph_(graph),
        machine_(machine),
        storage_(storage),
        homes_(homes),
        groups_(groups),
        users_(graph.users()),
        written_over_(scattered_into(graph)),
        stored_(graph.size()) {
    for (Value value = 0; value < graph.size(); ++value) {
      stored_[value] = class_of(graph[value].op) == OpClass::source;
    }
    for (size_t position = 0; position < groups.size(); ++position) {
      for (const Value output : groups[position].outputs) {
        stored_[output] = true;
        writers_[output] = position;
      }
      for (const auto *values : {&groups[position].members, &groups[position].reads}) {
        for (const auto &[value, evaluations] : *values) {
          if (std::ranges::count(groups[position].outputs, value) == 0) {
            needed_by_[value].push_back(position);
            evaluations_[value] += evaluations;
          }
        }
      }
    }
  }

  // The groups in a running order, and the values that were settled against the cost model.
  std::pair<std::vector<FusedGroup>, std::set<Value>> settle(const CloseCallJudge &fuses) {
    std::set<Value> reversed;
    for (const auto &[value, positions] : needed_by_) {
      const std::optional<Ways> ways = ways_for(value, positions);
      if (ways && is_close(*ways) && fuses(describe(*ways)) != ways->is_fused) {
        reverse(*ways);
        reversed.insert(value);
      }
    }
    std::vector<FusedGroup> groups;
    for (size_t position = 0; position < groups_.size(); ++position) {
      const auto found = replaced_.find(position);
      std::ranges::copy(found == replaced_.end() ? std::vector{groups_[position]} : found->second,
                        std::back_inserter(groups));
    }
    return {groups, reversed};
  }

 private:
  bool is_repeated(Value value) const {
    return !stored_[value] && evaluations_.contains(value) && !is_anchor(graph_[value].op) &&
           evaluations_.at(value) > nominal(element_count(graph_[value].shape));
  }

  // Storing an earlier value of a run that is repeated would leave the rest of the run repeated.
  bool ends_repeated_work(Value value) const {
    return std::ranges::any_of(users_[value], [&](Value user) {
      return graph_[user].op == Op::reindex ? ends_repeated_work(user) : !is_repeated(user);
    });
  }

  bool may_be_inlined(Value value) const {
    const bool is_pinned =
        homes_.contains(value) || is_stored_copy(graph_[value]) || written_over_.contains(value);
    return writers_.contains(value) && !replaced_.contains(writers_.at(value)) &&
           !check_inlining(graph_, groups_[writers_.at(value)], is_pinned);
  }

  std::optional<Ways> ways_for(Value value, const std::vector<size_t> &positions) {
    const bool may_be_stored =
        graph_[value].op != Op::reindex && is_repeated(value) && ends_repeated_work(value);
    const auto is_replaced = [&](size_t position) { return replaced_.contains(position); };
    if (!(may_be_stored || may_be_inlined(value)) || std::ranges::any_of(positions, is_replaced)) {
      return std::nullopt;
    }
    Ways ways{.value = value, .is_fused = !stored_[value], .positions = positions};
    const auto trace = [&](const std::vector<Value> &outputs) {
      return trace_group(graph_, stored_, outputs, machine_, largest_group);
    };
    for (const bool is_stored : {true, false}) {
      stored_[value] = is_stored;
      for (const size_t position : positions) {
        (is_stored ? ways.readers : ways.fused).push_back(trace(groups_[position].outputs));
      }
    }
    ways.producer = trace({value});
    stored_[value] = !ways.is_fused;
    // A new kernel runs before the first of its readers, so it can need nothing that they make.
    const bool comes_first = std::ranges::all_of(ways.producer.reads, [&](const auto &read) {
      return !writers_.contains(read.first) || writers_.at(read.first) < positions.front();
    });
    const auto is_refused = [&](const FusedGroup &group) {
      return check_group(graph_, group).has_value();
    };
    const bool is_legal =
        comes_first && !ways.producer.anchor && std::ranges::none_of(ways.fused, is_refused);
    return is_legal ? std::optional(ways) : std::nullopt;
  }

  bool is_close(const Ways &ways) const {
    const auto time_of = [&](const FusedGroup &group) { return cost_of(graph_, group, machine_); };
    double repeated = 0;
    for (size_t index = 0; index < ways.fused.size(); ++index) {
      repeated += time_of(ways.fused[index]) - time_of(ways.readers[index]);
    }
    const double saved = time_of(ways.producer);
    return repeated * closeness >= saved && repeated <= saved * closeness;
  }

  Buffer buffer_of(Value value) const {
    const auto home = homes_.find(value);
    return {.space = home == homes_.end() ? Space::arena : home->second.space,
            .type = storage_.types[value],
            .shape = graph_[storage_.image_of(value)].shape};
  }

  CloseCall describe(const Ways &ways) const {
    const Node &node = graph_[ways.value];
    CloseCall call{
        .op = std::string(name_of(node.op)), .layer = node.layer, .is_fused = ways.is_fused};
    std::map<std::pair<Space, Value>, size_t> ports;
    const auto argument = [&](Value value, Space space) {
      Buffer buffer = buffer_of(value);
      if (value != ways.value) {
        std::vector<Buffer> &listed = space == Space::input ? call.inputs : call.outputs;
        const auto [port, is_new] = ports.try_emplace({space, value}, listed.size());
        if (is_new) {
          listed.push_back(buffer);
        }
        buffer.space = space;
        buffer.index = port->second;
      }
      return buffer;
    };
    const auto add = [&](Fragment &fragment, const FusedGroup &group) {
      const Kernel kernel = extract_kernel(graph_, group, storage_);
      Launch &launch = fragment.sequence.launches.emplace_back();
      launch.kernel = std::ranges::find(fragment.kernels, text_of(kernel.graph),
                                        [](const Graph &other) { return text_of(other); }) -
                      fragment.kernels.begin();
      if (launch.kernel == fragment.kernels.size()) {
        fragment.kernels.push_back(kernel.graph);
      }
      for (const Value input : kernel.inputs) {
        launch.arguments.push_back(argument(input, Space::input));
      }
      for (const Value output : group.outputs) {
        launch.arguments.push_back(argument(output, Space::output));
      }
      launch.elements = element_count(launch.arguments.back().shape);
    };
    add(call.apart, ways.producer);
    for (size_t index = 0; index < ways.fused.size(); ++index) {
      add(call.apart, ways.readers[index]);
      add(call.fused, ways.fused[index]);
    }
    const Buffer stored = buffer_of(ways.value);
    call.apart.sequence.arena_bytes = aligned(element_count(stored.shape) * bytes_of(stored.type));
    return call;
  }

  void reverse(const Ways &ways) {
    stored_[ways.value] = ways.is_fused;
    if (ways.is_fused) {
      replaced_[ways.positions.front()] = {ways.producer};
      writers_[ways.value] = ways.positions.front();
    } else {
      replaced_[writers_.at(ways.value)] = {};
    }
    for (size_t index = 0; index < ways.positions.size(); ++index) {
      replaced_[ways.positions[index]].push_back(
          (ways.is_fused ? ways.readers : ways.fused)[index]);
    }
  }

  const Graph &graph_;
  const Machine &machine_;
  const Storage &storage_;
  const std::map<Value, Buffer> &homes_;
  const std::vector<FusedGroup> &groups_;
  std::vector<std::vector<Value>> users_;
  std::set<Value> written_over_;
  std::vector<bool> stored_;
  std::map<Value, size_t> writers_;
  std::map<Value, std::vector<size_t>> needed_by_;
  std::map<Value, double> evaluations_;
  // What runs in the place of each group that has changed.
  std::map<size_t, std::vector<FusedGroup>> replaced_;
};

}  // namespace

void settle_close_calls(const Graph &graph, const Machine &machine, const Storage &storage,
                        const std::map<Value, Buffer> &homes, const CloseCallJudge &fuses,
                        Grouping &grouping) {
  auto [groups, reversed] = Settler(graph, machine, storage, homes, grouping.groups).settle(fuses);
  // A reader is known by its first output. One that is new takes the reason of any other.
  std::map<Value, std::map<Value, std::string>> reasons;
  for (const Cut &cut : grouping.cuts) {
    reasons[cut.value][grouping.groups[cut.reader].outputs[0]] = cut.reason;
  }
  for (const Value value : reversed) {
    reasons[value] = {{value, "a tuning record keeps it apart"}};
  }
  grouping.groups = std::move(groups);
  grouping.cuts.clear();
  for (size_t reader = 0; reader < grouping.groups.size(); ++reader) {
    for (const auto &[value, evaluations] : grouping.groups[reader].reads) {
      if (const auto known = reasons.find(value); known != reasons.end()) {
        const auto own = known->second.find(grouping.groups[reader].outputs[0]);
        grouping.cuts.push_back(
            {value, reader, (own == known->second.end() ? known->second.begin() : own)->second});
      }
    }
  }
}

}  // namespace frit
