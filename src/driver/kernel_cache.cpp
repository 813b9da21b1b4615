#include "driver/kernel_cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <set>
#include <utility>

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
  fail("there is no home folder for the kernel cache");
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

bool is_whole(const fs::path &entry) {
  mark_used(entry);
  try {
    const std::string checksums = read_file(entry / checksums_file);
    return !checksums.empty() && checksums == checksums_of(entry);
  } catch (const std::runtime_error &) {
    return false;  // it is missing, or cannot be read
  }
}

}  // namespace

KernelCache::KernelCache(Spare spare) : spare_(std::move(spare)), limit_(cache_limit()) {
  try {
    const fs::path folder = (fs::absolute(cache_folder()) / "").parent_path();
    root_ = folder / version;
    // Entries show a model's layers, and the backend's have its constants.
    make_folder(folder.parent_path());
    mkdir(folder.c_str(), S_IRWXU);
    for (const char *part : {"work", "kernels"}) {
      make_folder(root_ / part);
      if (access((root_ / part).c_str(), W_OK) != 0) {
        fail("cannot write in {}: {}", (root_ / part).string(), system_reason());
      }
    }
  } catch (const Error &error) {
    problem_ = error.what();
  }
  if (!root_.empty()) {
    protect_recent_entries(root_.parent_path());
  }
}

KernelCache::~KernelCache() {
  if (problem_.empty()) {
    prune_cache(root_.parent_path(), limit_);
  }
}

fs::path KernelCache::workspaces() const {
  if (problem_.empty()) {
    return root_ / "work";
  }
  if (!spare_) {
    fail("{}; set FRIT_CACHE_DIR to a folder for the kernel cache", problem_);
  }
  const std::scoped_lock lock(spare_mutex_);
  return spare_();
}

fs::path KernelCache::folder_of(const std::string &key) const {
  const fs::path entry = root_ / "kernels" / key;
  return problem_.empty() || (!root_.empty() && is_whole(entry)) ? entry : workspaces() / key;
}

bool KernelCache::has(const std::string &key) const {
  return is_whole(folder_of(key));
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
