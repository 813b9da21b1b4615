#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "ir/tensor.h"

namespace frit {

// Tensors of types that Frit lacks are left out. Throws an Error if the file is broken.
std::map<std::string, Tensor> read_safetensors(const std::filesystem::path &path);

// The same tensors give the same bytes.
void write_safetensors(const std::filesystem::path &path,
                       const std::map<std::string, Tensor> &tensors);

}  // namespace frit
