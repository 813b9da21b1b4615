#pragma once

#include <optional>

#include "ir/graph.h"

namespace frit::cpu {

// A convolution of stride 1 that sees much padding, as in an atrous pyramid, as a sum of pointwise
// ones: one for each tap, over just the pixels that it sees. Nothing, if that would leave more than
// the share `most_live` of its products.
std::optional<Value> by_live_taps(Graph &graph, const Node &convolution, double most_live);

}  // namespace frit::cpu
