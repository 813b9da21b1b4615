#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "ir/graph.h"

namespace frit {

// Reads a file, the index of several, or a folder that has one of those. Tensors of types that Frit
// lacks are left out. Throws an Error if a file is broken.
std::map<std::string, Tensor> read_safetensors(const std::filesystem::path &path);

// The same, of one tensor, if it is there.
std::optional<Tensor> read_safetensor(const std::filesystem::path &path, const std::string &name);

// Makes f32 of each 16-bit weight that the model takes as f32, as an artifact's `load` does.
void widen_weights(Model &model);

// The same tensors give the same bytes.
void write_safetensors(const std::filesystem::path &path,
                       const std::map<std::string, Tensor> &tensors);

}  // namespace frit
