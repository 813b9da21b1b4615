#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "frontend/builder.h"

// Branches and loops. A condition is a Dim that is 0 or 1, which `size_from` makes of a boolean.
//
// An op runs in the innermost branch or loop on which it depends. So one that reads only arrays
// from outside is hoisted, unless those are `entered`.

namespace frit {

using Arrays = std::vector<Array>;

// `x` within the branch or the loop that is being built, if there is one.
Array entered(const Array &x);

// The two sides give arrays of the same types and ranks. Their extents may differ.
Arrays branch(Builder &builder, const Dim &condition, const std::function<Arrays()> &if_true,
              const std::function<Arrays()> &if_false);

struct StepResults {
  Arrays carried;  // whose extents may change
  Arrays rows;
  Dim goes_on = 1;
};

// It is called again if the carried extents turn out to change.
using LoopBody = std::function<StepResults(const Dim &step, const Arrays &carried)>;

// Takes steps until it has taken `count`, or does not go on. Gives the last carried arrays, and
// then each row of all steps along a new first axis.
Arrays loop(Builder &builder, const Arrays &initial, const std::optional<Dim> &count,
            const LoopBody &body, const Dim &goes_on = 1);

// The part of `sequence` along its first axis that is for this step.
Array at_step(const Array &sequence, const Dim &step);

// As `ops.def` has them. `regroups` is as in planner/control/regroup_collectives.h.
Array collective(const Array &x, const std::string &operation, const std::string &combine,
                 int64_t rank, int64_t ranks, int64_t root, bool regroups);

// A point in the building of an entry.
struct Mark {
  explicit Mark(Builder &builder);

  Value nodes;
  size_t requirements;
};

// Says that what was built between two points will not be used, so that its checks do not count.
void abandon(Builder &builder, const Mark &first, const Mark &last);

}  // namespace frit
