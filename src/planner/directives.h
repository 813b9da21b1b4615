#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"
#include "planner/fusion/fusion.h"
#include "planner/plan.h"
#include "target/target.h"

// How a model's directives steer the planner, and are held against what it made. A directive passes
// over an entry that lacks one of its layers. Errors start with the line that gave the directive.

namespace frit {

using Directives = std::vector<Directive>;

// Whether a node's `layer` is the named one, or one that a pass merged it into.
bool covers_layer(const std::string &layer, const std::string &name);

// Gives the attribute `schedule` to the nodes whose kernels take a user's schedule, and to a
// contraction its directive's `panel_axis` and `panel_width`. They travel into the kernels' graphs.
Graph mark_schedules(const Graph &graph, const Directives &directives, const Target &target);

// The schedule that a kernel's nodes are marked with, or else empty. Throws if they name two.
std::string schedule_named_in(const Graph &kernel);

// Throws unless each directive has all its layers computed by one of the entries' graphs.
void check_layers_exist(const std::vector<Graph> &graphs, const Directives &directives);

FusionRules fusion_rules(const Graph &graph, const Directives &directives);

// Each throws with the planner's reasons.
void check_fused(const Graph &graph, const Grouping &grouping, const Directives &directives);
void check_kernel_count(const EntryPlan &entry, const Directives &directives);

}  // namespace frit
