#pragma once

#include <map>

#include "planner/fusion/fusion.h"
#include "planner/kernel.h"
#include "planner/plan.h"

namespace frit {

// Joins groups that run one after another as the stages of one kernel, wherever the machine's
// families take less time in all, or the rules ask for it. No value in `homes` is left unstored.
void fuse_per_tile(const Graph &graph, const Machine &machine, const Storage &storage,
                   const std::map<Value, Buffer> &homes, const FusionRules &rules,
                   Grouping &grouping);

}  // namespace frit
