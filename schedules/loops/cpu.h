#pragma once

#include <array>

#include "schedules/cpu/tasks.h"
#include "schedules/schedule.h"

// The loops that a CPU's families share.

namespace frit::cpu {

// Vectors along the innermost loop. A reduction in the group, of about `reads` elements, runs
// inside each vector. Returns the loop over a vector's lanes.
Var vectorize_elements(const Group &group, int lanes, int64_t reads = 1);

// For a Func that is best computed in vectors along `from`, and read in vectors along `to`: its
// first two axes. It is computed in tiles of `to` by `from`, which are shuffled. Returns what its
// readers then read, for the caller to place. No axis may be shorter than the tile.
Func transposed_in_registers(Func func, const Var &from, const Var &to, std::array<int, 2> tile);

// Fuses `loops` and shares them out, `iterations` a task. Returns the loop inside a task.
Var parallelize(Halide::Stage stage, const std::vector<Var> &loops, int64_t iterations);

}  // namespace frit::cpu
