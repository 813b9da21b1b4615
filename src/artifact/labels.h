#pragma once

#include <string>
#include <vector>

#include "planner/plan.h"

// What profilers call kernels. Equal layers share one kernel, which knows no name from the model,
// so names are attached when the artifact is put together.

namespace frit {

// Its layers, or else its kind.
std::string label_of(const Launch &launch);

// For each of the plan's kernels, the layers of all its launches, in characters that suit a symbol.
// Names that differ only in numbers are given once: "layer.*.query,layer.*.key".
std::vector<std::string> kernel_labels(const Plan &plan);

}  // namespace frit
