#pragma once

#include <limits>
#include <vector>

#include "ir/regions.h"

namespace frit {

// When each node of a graph with control flow runs. A region is a list of basic blocks. Each ends
// with the binds, loops and branches that can run by then, and computes only what those need. So
// sizes that do not depend on one another are read together, and all else is left to fuse later.
struct Timing {
  static constexpr int last_block = std::numeric_limits<int>::max();

  explicit Timing(const Graph &graph);

  std::vector<Value> regions;
  std::vector<int> blocks;  // within its region
  // A view, a source, and what needs no data: each block that reads it has a copy of its own.
  std::vector<bool> is_repeated;
};

inline bool ends_block(Op op) {
  return op == Op::bind || op == Op::require || op == Op::loop || op == Op::branch ||
         op == Op::collective || op == Op::wait;
}

}  // namespace frit
