#pragma once

#include <map>
#include <string>
#include <vector>

#include "planner/memory/arena.h"
#include "planner/plan.h"

namespace frit {

// A graph with no control flow. An input with the attribute `variable` is that variable, and takes
// an update in place if it is `writable`. Any other input is the entry's of its name.
struct BasicBlock {
  Graph graph;
  std::vector<Buffer> stores;  // where each output goes, unless they are the entry's
  // For each variable that it updates, another that can take the new value in its stead.
  std::map<size_t, size_t> spares;
  std::vector<runtime::Reservation<Dim>> reservations;
  std::vector<runtime::Control<Dim>> controls;
};

struct BasicBlocks {
  runtime::ControlFlow<BasicBlock> flow;
  BasicBlock last;  // which has the graph's outputs and updates
  std::map<std::string, BoundSymbol> symbols;
  Arena variables;
};

// A value that one block makes and another reads gets a variable. So does each carry, and each
// result of a loop or a branch.
BasicBlocks split_into_blocks(const Graph &graph);

}  // namespace frit
