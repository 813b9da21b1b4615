#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "ir/graph.h"

namespace frit {

// One kernel's worth of nodes: its outputs, and all that they need back to values in memory.
struct FusedGroup {
  std::vector<Value> outputs;
  std::optional<Value> anchor;
  // With how many times each is evaluated in one launch.
  std::map<Value, double> members;
  std::map<Value, double> reads;
  // The members and reads that are needed at an element other than the one being written.
  std::set<Value> displaced;
  // The members that are the results of stages, as `stages.h` has them.
  std::set<Value> per_tile;
  // How many expressions the kernel holds. A node counts once for each way it is indexed.
  int size = 0;
};

}  // namespace frit
