#pragma once

#include "kernel/fusion.h"

namespace frit {

// Which of a scatter's loops, counted from the innermost, must run in order.
int sequential_loop(const Fusion &fusion);

}  // namespace frit
