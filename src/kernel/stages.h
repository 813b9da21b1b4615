#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

// Per-tile fusion joins kernels that each have loops of their own. They are then the stages of one
// kernel, and what one makes for the next is made a tile at a time, and never reaches memory.

namespace frit {

// The value, as the result of a stage.
Value per_tile(Graph &kernel, Value value);
bool has_stages(const Graph &kernel);

struct Stage {
  Graph kernel;  // as it would be alone
  // In the whole kernel: what each of its inputs is, and its result, unless it is the last stage.
  std::vector<Value> inputs;
  std::optional<Value> result;
};

// Producers come first.
std::vector<Stage> stages_of(const Graph &kernel);

}  // namespace frit
