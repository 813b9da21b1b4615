#pragma once

#include "schedules/schedule.h"

namespace frit::cuda {

// Blocks of scores in shared memory.
Schedule attention_gradient();

}  // namespace frit::cuda
