#pragma once

#include <map>
#include <string>
#include <vector>

#include "planner/fusion/fusion.h"
#include "planner/kernel.h"
#include "planner/plan.h"

namespace frit {

// A few launches, cut loose from their model. Their inputs and outputs are numbered among
// themselves, and whatever else they pass to each other is in the arena.
struct Fragment {
  std::vector<Graph> kernels;
  Sequence sequence;
};

// A value that may be stored, or computed again by each of its readers, and for which the cost
// model finds little to choose between the two.
struct CloseCall {
  std::string op;
  std::string layer;
  bool is_fused = false;  // by the cost model
  // Each makes the same outputs of the same inputs.
  Fragment apart;
  Fragment fused;
  // Those inputs and outputs, with the space that each has in the model.
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
};

// Puts each close call of a grouping to `fuses`, and changes the groups where it answers otherwise
// than the cost model. No other group changes, so the kernels are those that the call showed. A
// call that concerns a group which has changed is not put. `homes` has the values that must be
// stored.
void settle_close_calls(const Graph &graph, const Machine &machine, const Storage &storage,
                        const std::map<Value, Buffer> &homes, const CloseCallJudge &fuses,
                        Grouping &grouping);

}  // namespace frit
