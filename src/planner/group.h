#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "ir/graph.h"
#include "planner/device.h"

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
  // How many expressions the kernel holds. A node counts once for each way it is indexed.
  int size = 0;
};

// Beyond this size, Halide's compile time grows faster than fusion repays.
constexpr int largest_group = 160;

// Finds the group that computes `outputs`, given which values are `stored`. It gives up as soon as
// the size passes `limit`.
FusedGroup trace_group(const Graph &graph, const std::vector<bool> &stored,
                       std::vector<Value> outputs, const Device &device, int limit);

// The estimated time of a launch, in microseconds, leaving out the anchor's own arithmetic.
double cost_of(const Graph &graph, const FusedGroup &group, const Device &device);

}  // namespace frit
