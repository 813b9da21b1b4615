#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <stdexcept>
#include <string_view>

#include "ir/error.h"
#include "system/files.h"
#include "system/temporary_folder.h"

// What the fuzzers share. A reader may accept its input or throw an Error. All else is a finding:
// another exception, a sanitizer's report, a hang, or too much memory.

namespace frit::fuzz {

// Each fuzzer defines this.
void check(std::string_view input);

// What `read` gives, or nothing if it refuses.
template <typename Read>
auto accepted(const Read &read) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const Error &) {
    return std::nullopt;
  }
}

inline void require(bool condition, const char *failure) {
  if (!condition) {
    throw std::logic_error(failure);
  }
}

// A file in a folder of this process's own.
inline std::filesystem::path saved(std::string_view contents, const char *name) {
  static const TemporaryFolder folder(std::filesystem::temp_directory_path());
  // Some file systems wait for the disk when a file is overwritten.
  std::filesystem::remove(folder.path() / name);
  write_file(folder.path() / name, contents);
  return folder.path() / name;
}

}  // namespace frit::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  frit::fuzz::check({reinterpret_cast<const char *>(data), size});
  return 0;
}
