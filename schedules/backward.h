#pragma once

#include "schedules/schedule.h"

// The kinds of kernel that a backward pass brings.

namespace frit {

// Whether a scatter combines whole runs of its innermost axis at a time, as that of an embedding's
// gradient does.
bool scatters_rows(const Group &group);

// Tells Halide that each inner Func of attention's backward ops is needed for one strip at a time.
void bound_strips(const Group &group);

namespace cpu {

// Vectors across a strip of queries, and one block of their scores at a time in the first cache.
Schedule attention_gradient(const Group &group);
// A task takes some columns through all the updates, in order.
Schedule row_scatter();

}  // namespace cpu

namespace cuda {

// Tensor cores for 16-bit operands, and else blocks of scores in shared memory.
Schedule attention_gradient(const Group &group);
// A thread owns a column of some rows, and applies in order the updates that fall in those.
Schedule row_scatter(const Group &group);

}  // namespace cuda
}  // namespace frit
