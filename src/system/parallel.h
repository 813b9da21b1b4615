#pragma once

#include <cstddef>
#include <functional>

namespace frit {

size_t core_count();

// Calls `run` with each index below `count`, on a thread for each core. After a failure no more
// start, and the failure of the lowest index is thrown.
void run_in_parallel(size_t count, const std::function<void(size_t)> &run);

}  // namespace frit
