#pragma once

#include <cstdint>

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

}  // namespace frit::cpu
