#include "system/replacing.h"

#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <map>

#include "ir/error.h"
#include "system/files.h"
#include "system/interrupts.h"
#include "system/open_file.h"
#include "system/temporary_folder.h"

namespace frit {
namespace {

namespace fs = std::filesystem;

constexpr const char *access_list = "system.posix_acl_access";

bool is_replaceable(const fs::path &file) {
  const fs::file_status status = fs::symlink_status(file);
  return access(file.parent_path().c_str(), W_OK) == 0 &&
         (!fs::exists(status) || (fs::is_regular_file(status) && access(file.c_str(), W_OK) == 0));
}

}  // namespace

// Weights are gigabytes, and the library's hash is several times as fast as `digest_of`.
std::string fingerprint_of(const fs::path &file) {
  std::error_code ignored;
  if (!fs::is_regular_file(fs::symlink_status(file, ignored))) {
    return "";
  }
  std::ifstream stream(file, std::ios::binary);
  std::string chunk(size_t{1} << 18, '\0');
  uint64_t hash = 0;
  while (stream.read(chunk.data(), std::ssize(chunk)).gcount() > 0) {
    const std::string_view part(chunk.data(), stream.gcount());
    hash = hash * 0x9E3779B97F4A7C15 + std::hash<std::string_view>()(part);
  }
  return stream.eof() ? fmt::format("{:016x}", hash) : "";
}

bool is_plain_path(const fs::path &folder, const fs::path &relative) {
  fs::path way = folder;
  for (const fs::path &part : relative.parent_path()) {
    const fs::file_status status = fs::symlink_status(way /= part);
    if (part == ".." || (fs::exists(status) && !fs::is_directory(status))) {
      return false;
    }
  }
  return relative.is_relative();
}

void succeed(const fs::path &earlier, const fs::path &file) {
  struct stat status = {};
  if (stat(earlier.c_str(), &status) != 0) {
    return;
  }
  const OpenFile opened(file);
  const int number = opened.number();
  // Only root may give a file away. If not even its group can stay, the new one gets others'
  // rights.
  if (fchown(number, status.st_uid, status.st_gid) != 0 && fchown(number, -1, status.st_gid) != 0) {
    status.st_mode = (status.st_mode & ~S_IRWXG) | (status.st_mode & S_IRWXO) << 3;
  }
  std::string list(size_t{1} << 16, '\0');
  if (const ssize_t bytes = getxattr(earlier.c_str(), access_list, list.data(), list.size());
      bytes > 0) {
    fsetxattr(number, access_list, list.data(), bytes, 0);
  } else {
    fremovexattr(number, access_list);
  }
  fchmod(number, status.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO));
  if (fsync(number) != 0 && errno != EINVAL) {
    fail("cannot write {}: {}", earlier.string(), system_reason());
  }
}

void replace_files(const std::vector<fs::path> &files,
                   const std::function<void(size_t, const fs::path &)> &write) {
  const DeferredInterrupts interrupts;
  std::map<fs::path, TemporaryFolder> stages;
  std::map<fs::path, fs::path> staged;
  for (size_t index = 0; index < files.size(); ++index) {
    std::error_code error;
    const fs::path file = fs::weakly_canonical(fs::absolute(files[index]), error);
    if (error || !is_replaceable(file)) {
      write(index, files[index]);
      continue;
    }
    const auto stage = stages.try_emplace(file.parent_path(), file.parent_path()).first;
    staged[file] = stage->second.path() / file.filename();
    write(index, staged[file]);
    succeed(file, staged[file]);
  }
  for (const auto &[file, written] : staged) {
    fs::rename(written, file);
  }
}

void replace_file(const fs::path &file, std::string_view contents) {
  replace_files({file}, [&](size_t, const fs::path &path) { write_file(path, contents); });
}

}  // namespace frit
