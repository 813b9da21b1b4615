#pragma once

#include "kernel/fusion.h"

namespace frit {

// Which of a scatter's loops, counted from the innermost, must run in order.
int sequential_loop(const Fusion &fusion);

// Whether it combines whole runs of its innermost axis at a time, as that of an embedding's
// gradient does.
bool scatters_rows(const Fusion &fusion, int shortest = 16);

}  // namespace frit
