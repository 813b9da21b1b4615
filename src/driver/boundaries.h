#pragma once

#include <string>

#include "driver/records.h"
#include "planner/fusion/close_calls.h"

// How records settle the planner's close calls.

namespace frit {

// The one parameter of a boundary's record.
constexpr const char *fused_parameter = "fused";

// Its op and a digest of the kernels on both sides, such as "frit_boundary_tanh_5f0c2a9b31d4". It
// is the same whichever way the cost model leans.
std::string name_of(const CloseCall &call);

// Whether the settings of a call's record have it fused.
bool is_fused_by(const Settings &settings, const CloseCall &call);

}  // namespace frit
