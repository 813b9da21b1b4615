#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "frontend/imported_model.h"

namespace frit {

// Gives a model with the one entry "main". `dims` must have a range for each dimension that the
// file's inputs leave open, and no other name. `docs/onnx.md` has the ops and the limits.
ImportedModel import_onnx(const std::filesystem::path &file,
                          const std::map<std::string, Range> &dims);

}  // namespace frit
