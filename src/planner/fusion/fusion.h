#pragma once

#include <set>
#include <string>
#include <vector>

#include "kernel/layout.h"
#include "planner/fusion/group.h"

namespace frit {

// Why `value` goes through memory to the group at position `reader`.
struct Cut {
  Value value;
  size_t reader;
  std::string reason;
};

struct Grouping {
  std::vector<FusedGroup> groups;  // in an order in which they can run
  std::vector<Cut> cuts;
  Layouts layouts;
};

// What a model's directives ask, beside what pays.
struct FusionRules {
  std::set<Value> stored;                 // no reader shares their kernel
  std::vector<std::set<Value>> together;  // each shares a kernel if it legally can
};

// In microseconds: more than any move could cost, so that forced moves are made, and made first.
constexpr double forced_gain = 1e12;

// Groups the nodes of a legalized graph into kernels.
//
// Each computed node starts as a group, and views are part of whatever reads them. Two moves join
// groups: inlining one into all its readers, and running one as the epilogue of another, or
// beside it. The legal move that saves the most time is made first, until none saves any. With
// `fuse` off, none is.
Grouping group_nodes(const Graph &graph, const Machine &machine, bool fuse,
                     const FusionRules &rules = {});

}  // namespace frit
