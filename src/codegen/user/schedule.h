#pragma once

#include <functional>
#include <string>
#include <vector>

#include "frit/schedule.h"
#include "schedules/schedule.h"

namespace frit {

// A user's function as a schedule, in place of `usual`.
Schedule user_schedule(std::function<void(api::Group &)> function, const Schedule &usual);

// The schedule that a plugin registered under `name`.
Schedule named_schedule(const std::string &name, const Schedule &usual);

// Loops for the output of a group that a user may schedule. They are the accumulator's, or those of
// a user's layer, so that one Var serves both Funcs. `group.output` is still the anchor's.
std::vector<Var> familiar_axes(const Group &group);

// What the last schedule asked of `Group::pack`, as "n 16" or "k 4"; or empty.
const std::string &requested_packing();

}  // namespace frit
