#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Each throws an Error that names the file and the system's reason.

namespace frit {

std::string read_file(const std::filesystem::path &path);
void write_file(const std::filesystem::path &path, std::string_view contents);
// Writes the parts one after another.
void write_parts(const std::filesystem::path &path, const std::vector<std::string_view> &parts);
// Makes a folder and those above it, unless they exist.
void make_folder(const std::filesystem::path &path);

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
}

// The message for `errno`.
std::string system_reason();

// A part of Frit itself, such as "bin/frit-worker", found from where this program is.
std::filesystem::path installed_file(std::string_view relative);

}  // namespace frit
