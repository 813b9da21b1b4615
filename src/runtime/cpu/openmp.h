#pragma once

namespace frit::runtime::cpu {

// How many of `wanted` threads this thread's next OpenMP region may have. GNU OpenMP would
//  - wait for ever, in a forked child, for the threads that the parent had;
//  - exit if the system refused it a thread;
//  - spin at each barrier while a thread of the team waits for a core.
// It is 0 where the first may happen. `is_vouched_for` says that the caller knows that it cannot.
int usable_openmp_threads(int wanted, bool is_vouched_for);

}  // namespace frit::runtime::cpu
