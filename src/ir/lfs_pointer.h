#pragma once

#include <filesystem>

namespace frit {

// A clone made without Git LFS has a few lines of text in place of each large file. Throws an Error
// that says so if `file` is one of those.
void refuse_lfs_pointer(const std::filesystem::path &file);

}  // namespace frit
