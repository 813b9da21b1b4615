#pragma once

#include "schedules/schedule.h"

namespace frit::cpu {

// About how many elements make a task: enough to hide the cost of handing it to a thread.
constexpr int64_t task_elements = 8192;

// Vectors along the innermost loop. A reduction in the group runs inside each vector.
Schedule elements();
// One row at a time, held in cache between its passes.
Schedule rows(const Group &group);
// Independent lines in parallel, each in order.
Schedule sequential();
// Rows in parallel, each through the whole network.
Schedule sorting();
// Register tiles over panels of the right operand.
Schedule matrix_product(const Group &group);
// The same between Winograd's transforms, a block of its tiles at a time.
Schedule winograd(const Group &group);
// A strip of queries at a time, or one alone, against the blocks of keys that it sees.
Schedule attention(const Group &group);

// A grouped convolution whose lines have a fixed length: a few pixels by a vector of filters.
void schedule_groups(Group &group);

// The lanes to vectorize a loop by. Several vectors at a time interleave the long chains of maths
// functions, where the loop has room for them.
int lanes_along(const Group &group, const Dim &extent);

// Fuses `loops` and shares them out, `iterations` a task. Returns the loop inside a task.
Var parallelize(Halide::Stage stage, const std::vector<Var> &loops, int64_t iterations);

}  // namespace frit::cpu
