#pragma once

#include <cstddef>
#include <vector>

#include "driver/settings.h"
#include "tune/log.h"

namespace frit::tools {

// Up to `count` settings that have no outcome yet: `first`, then those that differ from `best` in
// one parameter, then seeded draws of all the parameters. It gives none once nothing is left to
// try. A parameter at its default is left out of a setting.
std::vector<Settings> propose(const Candidates &candidates, const Settings &first,
                              const Settings &best, const std::vector<Outcome> &outcomes,
                              size_t count);

}  // namespace frit::tools
