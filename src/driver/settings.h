#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "artifact/contents.h"
#include "driver/records.h"
#include "planner/plan.h"

// Which records apply to which of a plan's kernels.

namespace frit {

// For each parameter that a kernel's schedule declared, the values it may take, the default first.
using Candidates = std::map<std::string, std::vector<int>>;

Candidates candidates_of(const CompiledKernel &kernel);

// The settings of each of the plan's kernels. Of a kernel's records the last one counts, and those
// of its layers then change it. A kernel that a layer's record sets apart from its equals is added
// to the plan again.
std::vector<Settings> apply_records(const std::vector<Record> &records, const Target &target,
                                    Plan &plan);

// Throws unless each layer's record names a layer, and gives its parameters values that they take.
// A kernel's record may have outlived its schedule, so what no longer fits in it is passed over.
void check_layer_records(const std::vector<Record> &records, const Target &target, const Plan &plan,
                         const std::vector<CompiledKernel> &kernels);

// A warning of the kernels' and boundaries' records whose names the compile has not met, or "".
// Those of other targets are no concern of its.
std::string unmatched_records(const std::vector<Record> &records, const Target &target,
                              const std::set<std::string> &met);

}  // namespace frit
