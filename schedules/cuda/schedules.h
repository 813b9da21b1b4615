#pragma once

#include "schedules/schedule.h"

namespace frit::cuda {

constexpr int warp_threads = 32;
constexpr int multiprocessor_registers = 64 * 1024;

// A short vector a thread. A reduction in the group runs inside each thread.
Schedule elements(const Group &group);
// A block a row.
Schedule rows(const Group &group);
// A thread a row, for a reduction of so many short rows that starting a block for each would take
// longer than reading it.
std::optional<Schedule> short_rows(const Group &group);
// A thread a line.
Schedule sequential();
// A block a row, and a thread a pair of each step of the network.
Schedule sorting();
// Tensor cores where the precision allows, and else a small register tile a thread.
Schedule matrix_product(const Group &group);
// Tensor cores where the precision allows, and else blocks of scores in shared memory.
Schedule attention(const Group &group);

// The greatest power of two, up to `limit`, that always divides `extent`.
int vector_length(const Dim &extent, int limit);

}  // namespace frit::cuda
