#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "ir/dim.h"

namespace frit {

// Has Python turn a .pt2 file into a script of builder calls, and perhaps its weights beside it.
// Only PyTorch can read such a file.
void translate_exported_program(const std::filesystem::path &file,
                                const std::map<std::string, Range> &dims, bool with_weights,
                                const std::filesystem::path &script);

}  // namespace frit
