#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "ir/dim.h"

namespace frit {

// Has Python turn a .pt2 file into a script of builder calls, and perhaps its weights beside it.
// Only PyTorch can read such a file.
void translate_exported_program(const std::filesystem::path &file,
                                const std::map<std::string, Range> &dims, bool with_weights,
                                const std::filesystem::path &script);

// A model as transformers saves it, with the options that bear on how it is traced.
struct LanguageModelFolder {
  std::filesystem::path folder;
  std::string target;
  std::string precision;
  std::map<std::string, Range> dims;
  std::vector<std::filesystem::path> calibration;  // of token ids
};

// The same for that. Returns its samples as inputs of the script's entries.
std::vector<std::filesystem::path> translate_language_model(const LanguageModelFolder &model,
                                                            const std::filesystem::path &script);

}  // namespace frit
