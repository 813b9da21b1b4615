#pragma once

#include "schedules/schedule.h"

namespace frit::cpu {

// Vectors across a strip of queries, and one block of their scores at a time in the first cache.
Schedule attention_gradient(const Group &group);

}  // namespace frit::cpu
