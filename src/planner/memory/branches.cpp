#include "planner/memory/branches.h"

#include <algorithm>
#include <bitset>
#include <map>
#include <set>
#include <string>
#include <tuple>

namespace frit {
namespace {

// More than a block of parallel branches has. Further on, memory is worth more than the chance.
constexpr size_t reach = 16;
constexpr size_t most_launches = 4096;

// Since it was last written.
struct Users {
  std::vector<size_t> writers;  // of its parts, if it has any
  std::vector<size_t> readers;
  std::optional<Value> whole;
  std::vector<size_t> before;  // all the users of what it held before
};

}  // namespace

std::vector<size_t> last_beside(const std::vector<FusedGroup> &groups) {
  std::vector<size_t> lasts;
  for (size_t step = 0; step < groups.size(); ++step) {
    std::set<Value> following(groups[step].outputs.begin(), groups[step].outputs.end());
    const auto follows = [&](const auto &read) { return following.contains(read.first); };
    lasts.push_back(step);
    for (size_t later = step + 1; later < std::min(step + 1 + reach, groups.size()); ++later) {
      if (std::ranges::any_of(groups[later].reads, follows)) {
        following.insert(groups[later].outputs.begin(), groups[later].outputs.end());
      } else {
        lasts.back() = later;
      }
    }
  }
  return lasts;
}

std::optional<std::vector<std::vector<size_t>>> predecessors_of(const Sequence &sequence,
                                                                const std::vector<Graph> &kernels) {
  if (sequence.launches.size() > most_launches) {
    return std::nullopt;
  }
  // Every buffer starts where its slot, port or state does, so two overlap only if they start
  // alike.
  std::map<std::tuple<Space, size_t, std::string>, Users> users;
  std::vector<std::bitset<most_launches>> ancestors(sequence.launches.size());
  std::vector<std::vector<size_t>> predecessors(sequence.launches.size());
  for (size_t step = 0; step < sequence.launches.size(); ++step) {
    const Launch &launch = sequence.launches[step];
    const size_t inputs = launch.arguments.size() - kernels[launch.kernel].outputs.size();
    std::set<size_t, std::greater<>> awaited;
    for (size_t index = 0; index < launch.arguments.size(); ++index) {
      const Buffer &buffer = launch.arguments[index];
      Users &earlier = users[{buffer.space, buffer.index, buffer.offset.text()}];
      if (index < inputs) {
        awaited.insert(earlier.writers.begin(), earlier.writers.end());
        earlier.readers.push_back(step);
        continue;
      }
      if (!buffer.part_of || buffer.part_of != earlier.whole) {
        std::ranges::copy(earlier.readers, std::back_inserter(earlier.writers));
        earlier = {.whole = buffer.part_of, .before = earlier.writers};
      }
      awaited.insert(earlier.before.begin(), earlier.before.end());
      earlier.writers.push_back(step);
    }
    awaited.erase(step);
    for (const size_t other : awaited) {
      if (!ancestors[step][other]) {
        predecessors[step].push_back(other);
        ancestors[step] |= ancestors[other];
        ancestors[step].set(other);
      }
    }
  }
  return predecessors;
}

}  // namespace frit
