#pragma once

#include "kernel/fusion.h"

namespace frit::cpu {

// Whether it combines whole runs of its innermost axis at a time, as that of an embedding's
// gradient does.
bool scatters_rows(const Fusion &fusion);

}  // namespace frit::cpu
