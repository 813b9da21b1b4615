#pragma once

#include "schedules/cpu/gemm/choose.h"
#include "schedules/schedule.h"

// What the schedules of contractions share.

namespace frit::cpu {

// The generators' parameter of that name. Printed C++ has no pass that reads the marks.
std::string marks_rows(const Group &group);

// Runs the first two axes of `func` as one unrolled tile.
void unroll_tile(Halide::Stage stage, const Func &func, const Tile &tile);

// Holds the role "sum" in registers at `level`. `run` steps of the depth are evenly spaced in
// memory, and `depth` is how many there are in all.
void schedule_sum(const Group &group, const Tile &tile, const Halide::LoopLevel &level,
                  const Dim &run, const Dim &depth);

// Register tiles between Winograd's transforms, a block of its tiles at a time.
Schedule winograd(const Group &group);

}  // namespace frit::cpu
