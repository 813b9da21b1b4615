#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "planner/fusion/group.h"
#include "planner/plan.h"

// What lets a machine run launches side by side where neither needs the other.

namespace frit {

// For each group, the last of the next few that does not need its results, or else itself. Memory
// that the group uses must not be reused until then, or those would have to wait for it.
std::vector<size_t> last_beside(const std::vector<FusedGroup> &groups);

// For each launch, the earlier ones that it must wait for since they share memory that one of them
// writes, less those that it waits for through others. A sequence that is too long has none.
std::optional<std::vector<std::vector<size_t>>> predecessors_of(const Sequence &sequence,
                                                                const std::vector<Graph> &kernels);

}  // namespace frit
