#pragma once

#include <cstdint>

namespace frit::runtime {

// It is greater in a forked child than it was in the parent.
uint32_t fork_count();
// Whether a fork made this process, with no exec since, even before this code was loaded. It is
// true if the system does not say.
bool is_forked_child();

}  // namespace frit::runtime
