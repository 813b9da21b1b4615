#pragma once

#include "schedules/schedule.h"

namespace frit::cpu {

// Vectors across a strip of queries, and one block of their scores at a time in L1.
Schedule attention_gradient(const Group &group);

}  // namespace frit::cpu
