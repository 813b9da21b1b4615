#include "planner/fusion/fuse_per_tile.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "planner/fusion/legality.h"

namespace frit {
namespace {

constexpr size_t most_stages = 6;

FusedGroup joined(std::span<const FusedGroup> stages) {
  FusedGroup whole{.outputs = stages.back().outputs};
  for (const FusedGroup &stage : stages) {
    whole.anchor = stage.anchor ? stage.anchor : whole.anchor;
    whole.members.insert(stage.members.begin(), stage.members.end());
    for (const auto &[value, evaluations] : stage.reads) {
      if (!whole.per_tile.contains(value)) {
        whole.reads[value] += evaluations;
      }
    }
    if (&stage != &stages.back()) {
      whole.per_tile.insert(stage.outputs[0]);
    }
  }
  return whole;
}

class StageJoiner {
 public:
  StageJoiner(const Graph &graph, const Machine &machine, const Storage &storage,
              const std::map<Value, Buffer> &homes, const FusionRules &rules,
              const Grouping &grouping)
      : graph_(graph),
        machine_(machine),
        storage_(storage),
        homes_(homes),
        rules_(rules),
        groups_(grouping.groups),
        cuts_(grouping.cuts),
        written_over_(scattered_into(graph)) {
    for (const Cut &cut : cuts_) {
      last_readers_[cut.value] = std::max(last_readers_[cut.value], cut.reader);
    }
  }

  // The best runs of groups, by dynamic programming over where the last one starts.
  void join(Grouping &grouping) {
    std::vector<double> gains(groups_.size() + 1);
    std::vector<size_t> starts(groups_.size());
    for (size_t last = 0; last < groups_.size(); ++last) {
      gains[last + 1] = gains[last];
      starts[last] = last;
      for (size_t first = last; first-- > 0 && last - first < most_stages && feeds(first, last);) {
        if (const double gain = gains[first] + gain_of(first, last); gain > gains[last + 1]) {
          gains[last + 1] = gain;
          starts[last] = first;
        }
      }
    }
    for (size_t end = groups_.size(); end > 0; end = starts[end - 1]) {
      std::fill_n(&starts[starts[end - 1]], end - starts[end - 1], starts[end - 1]);
    }
    regroup(starts, grouping);
  }

 private:
  bool is_forced(Value value) const {
    return std::ranges::any_of(rules_.together, [&](const std::set<Value> &nodes) {
      return nodes.contains(value) && value != *nodes.rbegin();
    });
  }

  // Whether a group makes only what those up to `last` need, and too much of it for the caches.
  bool feeds(size_t position, size_t last) const {
    const Value value = groups_[position].outputs[0];
    const double bytes = nominal(bytes_in(storage_.types[value], graph_[value].shape));
    return groups_[position].outputs.size() == 1 && !written_over_.contains(value) &&
           !homes_.contains(value) && !rules_.stored.contains(value) &&
           last_readers_.contains(value) && last_readers_.at(value) <= last &&
           (is_forced(value) || bytes > static_cast<double>(machine_.cache_bytes));
  }

  Decision decision_for(const FusedGroup &group) const {
    const Kernel kernel = extract_kernel(graph_, group, storage_);
    ScheduleParameters defaults;
    return decide(describe_fusion(kernel.graph, machine_, defaults));
  }

  double time_alone(size_t position) {
    if (!times_.contains(position)) {
      times_[position] = decision_for(groups_[position]).choice.microseconds;
    }
    return times_.at(position);
  }

  double gain_of(size_t first, size_t last) {
    const FusedGroup whole = joined(std::span(groups_).subspan(first, last + 1 - first));
    const Decision decision = decision_for(whole);
    double gain = 0;
    if (decision.family != nullptr) {
      gain = -decision.choice.microseconds;
      for (size_t position = first; position <= last; ++position) {
        const Value value = groups_[position].outputs[0];
        gain += time_alone(position) + (position < last && is_forced(value) ? forced_gain : 0);
      }
    }
    refusals_.try_emplace(
        groups_[first].outputs[0],
        decision.family == nullptr ? fmt::format("{}", fmt::join(decision.refusals, "; "))
        : gain > 0                 ? "per tile, other stages gain more"
                   : fmt::format("per tile, they would take about {:.3g} µs longer", -gain));
    return gain;
  }

  // `starts` has, for each group, the first that it shares a kernel with.
  void regroup(const std::vector<size_t> &starts, Grouping &grouping) const {
    grouping.groups.clear();
    grouping.cuts.clear();
    std::vector<size_t> places;
    for (size_t position = 0; position < groups_.size(); ++position) {
      places.push_back(grouping.groups.size());
      if (const size_t first = starts[position];
          position + 1 == groups_.size() || starts[position + 1] != first) {
        grouping.groups.push_back(
            first == position ? groups_[first]
                              : joined(std::span(groups_).subspan(first, position + 1 - first)));
      }
    }
    for (Cut cut : cuts_) {
      cut.reader = places[cut.reader];
      cut.reason += refusals_.contains(cut.value) ? "; " + refusals_.at(cut.value) : "";
      if (!grouping.groups[cut.reader].per_tile.contains(cut.value)) {
        grouping.cuts.push_back(std::move(cut));
      }
    }
  }

  const Graph &graph_;
  const Machine &machine_;
  const Storage &storage_;
  const std::map<Value, Buffer> &homes_;
  const FusionRules &rules_;
  std::vector<FusedGroup> groups_;
  std::vector<Cut> cuts_;
  std::set<Value> written_over_;
  std::map<Value, size_t> last_readers_;
  std::map<size_t, double> times_;
  std::map<Value, std::string> refusals_;
};

}  // namespace

void fuse_per_tile(const Graph &graph, const Machine &machine, const Storage &storage,
                   const std::map<Value, Buffer> &homes, const FusionRules &rules,
                   Grouping &grouping) {
  if (std::ranges::any_of(machine.families, &KernelFamily::runs_stages)) {
    StageJoiner(graph, machine, storage, homes, rules, grouping).join(grouping);
  }
}

}  // namespace frit
