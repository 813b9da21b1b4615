#include "system/files.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "ir/error.h"
#include "ir/lfs_pointer.h"

namespace frit {
namespace {

namespace fs = std::filesystem;
using File = std::unique_ptr<std::FILE, int (*)(std::FILE *)>;

}  // namespace

std::string system_reason() {
  return std::generic_category().message(errno);
}

std::string read_file(const fs::path &path) {
  refuse_lfs_pointer(path);
  const File file(std::fopen(path.c_str(), "rbe"), std::fclose);
  std::string contents;
  std::array<char, size_t{1} << 16> chunk;
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    contents.append(chunk.data(), std::fread(chunk.data(), 1, chunk.size(), file.get()));
  }
  if (!file || std::ferror(file.get()) != 0) {
    fail("cannot read {}: {}", path.string(), system_reason());
  }
  return contents;
}

void write_file(const fs::path &path, std::string_view contents) {
  write_parts(path, {contents});
}

void write_parts(const fs::path &path, const std::vector<std::string_view> &parts) {
  File file(std::fopen(path.c_str(), "wbe"), std::fclose);
  bool written = file != nullptr;
  for (const std::string_view part : parts) {
    if (written && !part.empty()) {
      written = std::fwrite(part.data(), 1, part.size(), file.get()) == part.size();
    }
  }
  if (!written || std::fclose(file.release()) != 0) {
    fail("cannot write {}: {}", path.string(), system_reason());
  }
}

void make_folder(const fs::path &path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) {
    fail("cannot make the folder {}: {}", path.string(), error.message());
  }
}

fs::path installed_file(std::string_view relative) {
  fs::path path = fs::read_symlink("/proc/self/exe").parent_path().parent_path() / relative;
  if (!fs::exists(path)) {
    fail("{} is missing, and is a part of Frit; build or install Frit again", path.string());
  }
  return path;
}

}  // namespace frit
