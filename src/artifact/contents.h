#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/target.h"
#include "planner/plan.h"

namespace frit {

// One of a plan's kernels, once it is compiled.
struct CompiledKernel {
  std::string symbol;
  std::filesystem::path folder;  // has the files that `frit-worker` wrote
};

// The model as it is planned and compiled for one architecture.
struct Variant {
  Target target;
  Plan plan;
  std::vector<CompiledKernel> kernels;
};

// All that goes into an artifact.
struct Contents {
  std::string name;
  Target target;
  // One for each of the target's architectures. They differ in no entry, state or weight.
  std::vector<Variant> variants;
  int source_ops = 0;
  std::string signature;  // JSON for the Python package, or empty
  // The plan's weights, or nothing for an artifact without them.
  std::optional<std::map<std::string, Tensor>> weights;
};

}  // namespace frit
