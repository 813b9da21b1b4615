#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

// What it takes to replace a user's files and lose nothing.

namespace frit {

// Tells whether a file is still as it was written. It is empty for anything but a plain file that
// can be read, and guards against accidents, not against someone who seeks a collision.
std::string fingerprint_of(const std::filesystem::path &file);

// Whether `relative` stays within `folder`, with no link or file among the folders on its way.
bool is_plain_path(const std::filesystem::path &folder, const std::filesystem::path &relative);

// Readies `file` to take the place of `earlier`, if there is one: it gets that file's owner, mode
// and access list, and reaches the disk.
void succeed(const std::filesystem::path &earlier, const std::filesystem::path &file);

// Has `write` write each of the files under another name, and puts them in place once all are
// whole. A link is followed. What cannot be replaced, such as a pipe, is written to directly.
void replace_files(const std::vector<std::filesystem::path> &files,
                   const std::function<void(size_t, const std::filesystem::path &)> &write);
void replace_file(const std::filesystem::path &file, std::string_view contents);

}  // namespace frit
