#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "driver/plugins.h"
#include "frontend/onnx.h"
#include "planner/plan.h"

namespace frit {

// Reads a model by its extension. The weights of a .frit file are in the .safetensors file of the
// same stem, if there is one; `with_weights` says whether to look.
ImportedModel load_source(const std::filesystem::path &file,
                          const std::map<std::string, Range> &dims, bool with_weights,
                          const Plugins &plugins);

// That file, for a model that has one.
std::optional<std::filesystem::path> weights_file_of(const std::filesystem::path &file);

// A .frit file declares its own dimensions, and any other model may be given their ranges.
bool takes_ranges(const std::filesystem::path &file);

// The weights that the plan needs, or nothing if the model came with none. Throws if it has only
// some of them.
std::optional<std::map<std::string, Tensor>> weights_for(const Plan &plan, const Model &model);

}  // namespace frit
