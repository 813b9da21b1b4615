#pragma once

#include <cstdint>

#include "kernel/fusion.h"

namespace frit::cpu {

// About how many elements make a task: enough to hide the cost of handing it to a thread.
constexpr int64_t task_elements = 8192;

// The most threads that a kernel is cut up for.
constexpr int64_t many_threads = 16;

// Sets of like pieces of work. A task takes `least` to `most` pieces of one set.
struct Work {
  int64_t count;  // in a set
  int64_t sets;
  int64_t least;
  int64_t most;
  double overhead;  // of a task, in pieces
};

// The number of threads is not known yet, so this is what does best over several likely ones.
int pieces_a_task(const Work &work);

// Whether so many elements are several times what a core's own caches hold.
bool outgrows_cache(const Fusion &fusion, const Shape &shape);
// For a kernel that reads its first operand in short bursts.
int burst_prefetch_distance(const Fusion &fusion);

// The lanes to vectorize a loop by. Several vectors at a time interleave the long chains of maths
// functions, where the loop has room for them.
int lanes_along(const Fusion &fusion, const Dim &extent);
// For an epilogue that runs over pieces of `piece` elements: as many vectors as interleave those
// chains and leave no ragged end, or else just `lanes`.
int epilogue_lanes(const Fusion &fusion, int lanes, const Dim &piece);
// As `lanes_along`, for a kernel's innermost loop, which may be shorter than a vector.
int element_lanes(const Fusion &fusion);
int element_lanes(const Fusion &fusion, const Dim &extent);
// Of the longest vector that always fits in `extent`.
int lanes_within(const Fusion &fusion, const Dim &extent);

}  // namespace frit::cpu
