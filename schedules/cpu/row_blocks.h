#pragma once

#include "kernel/fusion.h"

// For kernels that give each of several rows a lane. The last of their loops runs along a row.

namespace frit::cpu {

// With the loops over rows merged where they can be, so that vectors are whole.
Loops merged_rows(const Fusion &fusion, const Loops &loops);

// The loops over the operand for whole blocks of rows. Those past the last repeat it.
Loops in_whole_blocks(const Loops &loops, int block);

}  // namespace frit::cpu
