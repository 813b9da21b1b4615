#include "driver/kernel_cache.h"

#include <cstdlib>
#include <set>

#include "driver/cache_limit.h"
#include "driver/digest.h"
#include "ir/error.h"
#include "system/files.h"
#include "system/temporary_folder.h"

namespace frit {
namespace {

namespace fs = std::filesystem;

// The version of the cache's layout.
constexpr std::string_view version = "v1";
constexpr std::string_view checksums_file = "checksums.txt";

fs::path from_environment(const char *name) {
  const char *value = std::getenv(name);
  return value == nullptr ? fs::path() : value;
}

fs::path cache_folder() {
  if (fs::path folder = from_environment("FRIT_CACHE_DIR"); !folder.empty()) {
    return folder;
  }
  if (const fs::path folder = from_environment("XDG_CACHE_HOME"); folder.is_absolute()) {
    return folder / "frit";
  }
  if (const fs::path home = from_environment("HOME"); !home.empty()) {
    return home / ".cache" / "frit";
  }
  fail("there is no home folder for the kernel cache; set FRIT_CACHE_DIR");
}

std::string checksums_of(const fs::path &folder) {
  const std::set<fs::path> files(fs::directory_iterator(folder), fs::directory_iterator{});
  std::string text;
  for (const fs::path &file : files) {
    if (file.filename() != checksums_file) {
      text += fmt::format("{} {}\n", digest_of(read_file(file)), file.filename().string());
    }
  }
  return text;
}

}  // namespace

KernelCache::KernelCache() : root_(fs::absolute(cache_folder()) / version), limit_(cache_limit()) {
  try {
    make_folder(workspaces());
    make_folder(root_ / "kernels");
  } catch (const Error &error) {
    fail("{}; set FRIT_CACHE_DIR to a folder for the kernel cache", error.what());
  }
  protect_recent_entries(root_.parent_path());
}

KernelCache::~KernelCache() {
  prune_cache(root_.parent_path(), limit_);
}

bool KernelCache::has(const std::string &key) const {
  const fs::path folder = folder_of(key);
  mark_used(folder);
  try {
    const std::string checksums = read_file(folder / checksums_file);
    return !checksums.empty() && checksums == checksums_of(folder);
  } catch (const std::runtime_error &) {
    return false;  // it is missing, or cannot be read
  }
}

void KernelCache::add(const std::string &key,
                      const std::function<void(const fs::path &)> &fill) const {
  const TemporaryFolder workspace(workspaces());
  const fs::path folder = workspace.path() / "entry";
  make_folder(folder);
  fill(folder);
  write_file(folder / checksums_file, checksums_of(folder));

  // Another process may have added the same entry meanwhile, and be reading it. A damaged one goes.
  std::error_code error;
  if (fs::exists(folder_of(key)) && !has(key)) {
    fs::rename(folder_of(key), workspace.path() / "damaged", error);
  }
  fs::rename(folder, folder_of(key), error);
  if (error && !has(key)) {
    fail("cannot write {}: {}", folder_of(key).string(), error.message());
  }
}

}  // namespace frit
