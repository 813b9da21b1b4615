#pragma once

#include <vector>

#include "codegen/composer.h"
#include "codegen/user/instance.h"
#include "schedules/schedule.h"

namespace frit {

// A `user_map` of operands that are Funcs of the same loops, in the layer's own plain arithmetic.
Func apply_user_map(const LayerInstance &layer, const Node &node,
                    const std::vector<Func> &operands);

// The same for a kernel: in Frit's arithmetic.
Func compose_user_map(const Composer &composer, const Node &node,
                      const std::vector<Func> &operands);

// Gives the group the output and roles of its anchor, a user's layer, and makes `schedule` the
// layer's own if it has one and the model chose none. Returns whether a user's schedule runs.
bool compose_user_anchor(Composer &composer, Group &group, Schedule &schedule,
                         bool has_named_schedule);

}  // namespace frit
