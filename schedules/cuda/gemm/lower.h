#pragma once

#include <optional>

#include "kernel/family.h"

namespace frit::cuda {

// Replaces a matmul that no tile suits: by split-K, or by a reduction.
std::optional<Value> lower_matmul(Graph &graph, const Node &node, const Machine &machine);

}  // namespace frit::cuda
