#pragma once

#include <vector>

#include "host/probe.h"

namespace frit::tools {

// The microseconds that each of the probe's launches adds to a call, with its real inputs and with
// the caches as the launches before it leave them. On a GPU, unless `times_all`, only a few of a
// kernel's launches are timed, and the others get their mean.
std::vector<double> time_launches(host::Probe &probe, bool times_all);

}  // namespace frit::tools
