#pragma once

#include <optional>

#include "kernel/family.h"

namespace frit::cuda {

// Many updates of a few places would be long chains. Each place then reduces all the updates, with
// those of the others masked. Many updates of many places are sorted by place, so that each place's
// run of them can have threads of its own.
std::optional<Value> lower_scatter(Graph &graph, const Node &node, const Machine &machine);

}  // namespace frit::cuda
