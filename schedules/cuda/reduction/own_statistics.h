#pragma once

#include <optional>

#include "ir/graph.h"

namespace frit::cuda {

// A variance or a softmax's total sums (x - s)^2 or exp(x - s), where s waits for a pass over the
// whole row. Of a part of that row, this takes the sum about the part's own mean or maximum, which
// the same pass can make, and shifts it to s afterwards. Nothing for any other reduction.
std::optional<Value> about_own_statistic(Graph &graph, const Node &reduce);

}  // namespace frit::cuda
