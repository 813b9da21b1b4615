#pragma once

#include <filesystem>

#include "artifact/contents.h"

namespace frit {

// Makes `destination` an artifact, in one step: if this throws, or the process is killed, what was
// there is still there. `workspace` is an empty folder for files on the way.
void write_artifact(const Contents &contents, const std::filesystem::path &workspace,
                    const std::filesystem::path &destination);

}  // namespace frit
