#pragma once

#include "schedules/cuda/threads.h"
#include "schedules/schedule.h"

// The loops that a GPU's families share.

namespace frit::cuda {

// Fuses `loops`, and gives each iteration a thread. Returns the loop over a block's threads.
inline Var spread_over_threads(Halide::Stage stage, const std::vector<Var> &loops,
                               int threads = 128) {
  const Var thread;
  stage.gpu_tile(fuse_loops(stage, loops), Var(), thread, threads,
                 Halide::TailStrategy::GuardWithIf);
  stage.never_partition_all();
  return thread;
}

}  // namespace frit::cuda
