#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "harness/inputs.h"

namespace frit::tools {

// The inputs of one call.
struct Sample {
  std::string file;
  size_t entry = 0;
  Tensors inputs;
};

// Each is for the first entry that it fits. Throws an Error that names the file and the input.
std::vector<Sample> read_samples(const std::vector<std::filesystem::path> &files,
                                 const Model &model);

// Smaller ones, if a dimension that the inputs start with has room for that.
std::vector<Sample> pieces_of(const Sample &sample, const Model &model);

}  // namespace frit::tools
