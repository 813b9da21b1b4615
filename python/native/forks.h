#pragma once

namespace frit::python {

// From now on a fork waits for the loads and calls of other threads, so that the child has no
// lock held and no state half written. It also ends the forking thread's OpenMP threads, for which
// the child would wait for ever. OpenMP starts them again when it needs them.
void watch_forks();

// Whether calls should take OpenMP's threads, which spin for milliseconds after each of PyTorch's
// ops. Not if the process was forked unwatched, when they may be its parent's. It needs the GIL.
bool shares_openmp_with_torch();

}  // namespace frit::python
