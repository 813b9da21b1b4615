#pragma once

#include <filesystem>

#include "artifact/contents.h"

namespace frit {

// Writes an artifact's files in `folder`. `workspace` is for files on the way. Both are empty.
void write_artifact(const Contents &contents, const std::filesystem::path &workspace,
                    const std::filesystem::path &folder);

}  // namespace frit
