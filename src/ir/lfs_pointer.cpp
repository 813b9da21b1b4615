#include "ir/lfs_pointer.h"

#include <fstream>
#include <string>
#include <string_view>

#include "ir/error.h"

namespace frit {

void refuse_lfs_pointer(const std::filesystem::path &file) {
  constexpr std::string_view start = "version https://git-lfs";
  constexpr uintmax_t largest_pointer = 1024;
  std::error_code error;
  // This leaves out pipes too, which can be read only once.
  if (std::filesystem::file_size(file, error) > largest_pointer) {
    return;
  }
  std::string line;
  std::getline(std::ifstream(file), line);
  if (line.starts_with(start)) {
    fail("{} is a Git LFS pointer, and not the file itself; run `git lfs pull`", file.string());
  }
}

}  // namespace frit
