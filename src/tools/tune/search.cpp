#include "tune/search.h"

#include <algorithm>
#include <random>
#include <set>

namespace frit::tools {
namespace {

// If this many draws find nothing new, little or nothing is left.
constexpr int most_draws = 10'000;

}  // namespace

std::vector<Settings> propose(const Candidates &candidates, const Settings &first,
                              const Settings &best, const std::vector<Outcome> &outcomes,
                              size_t count) {
  std::set<Settings> seen = {{}};
  for (const Outcome &outcome : outcomes) {
    seen.insert(outcome.settings);
  }
  std::vector<Settings> proposals;
  const auto offer = [&](Settings settings) {
    std::erase_if(settings, [&](const auto &setting) {
      const auto values = candidates.find(setting.first);
      return values != candidates.end() && values->second.front() == setting.second;
    });
    if (proposals.size() < count && seen.insert(settings).second) {
      proposals.push_back(settings);
    }
  };
  offer(first);

  // A schedule lists its likelier values first, so every parameter's second comes before any third.
  size_t longest = 0;
  for (const auto &[name, values] : candidates) {
    longest = std::max(longest, values.size());
  }
  for (size_t rank = 0; rank < longest; ++rank) {
    for (const auto &[name, values] : candidates) {
      Settings neighbour = best;
      neighbour[name] = values[std::min(rank, values.size() - 1)];
      offer(neighbour);
    }
  }

  std::mt19937 random(outcomes.size());
  for (int draw = 0; draw < most_draws && proposals.size() < count; ++draw) {
    Settings drawn;
    for (const auto &[name, values] : candidates) {
      drawn[name] = values[random() % values.size()];
    }
    offer(drawn);
  }
  return proposals;
}

}  // namespace frit::tools
