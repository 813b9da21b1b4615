#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "system/open_file.h"

namespace frit {

// A folder that is removed, with its contents, when this is destroyed. One that a killed process
// left behind is removed by the next that is made in the same parent.
class TemporaryFolder {
 public:
  static constexpr std::string_view prefix = ".frit-partial-";

  explicit TemporaryFolder(const std::filesystem::path &parent);
  TemporaryFolder(const TemporaryFolder &) = delete;
  TemporaryFolder &operator=(const TemporaryFolder &) = delete;
  ~TemporaryFolder();

  const std::filesystem::path &path() const { return path_; }

 private:
  std::filesystem::path path_;
  std::optional<OpenFile> lock_;  // shows other processes that the folder is in use
};

}  // namespace frit
