#pragma once

#include <sched.h>

namespace frit::runtime {

// The cores that this thread may run on now. All are set if the system has more than a mask holds.
cpu_set_t affinity_mask();
// Their count, or the cores' worth of time that the process's cgroups allow it, if that is less.
int available_cores();

}  // namespace frit::runtime
