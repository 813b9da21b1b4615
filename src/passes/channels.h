#pragma once

#include <optional>
#include <vector>

#include "passes/access.h"

namespace frit::inline matching {

// A map of two operands, one of which has a value a channel that is known at load.
struct ChannelMap {
  Value input = 0;
  // Over the one axis of the channels.
  Access channels;
};

// Matches `value` as such a map with the commutative `op`. The channels are its last axis.
std::optional<ChannelMap> channel_map_of(const Graph &graph, Value value, Op op,
                                         const std::vector<bool> &at_load);

}  // namespace frit::inline matching
