#include "driver/cache_limit.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <ctime>
#include <string_view>
#include <vector>

#include "ir/error.h"
#include "system/open_file.h"

// A cache that cannot be measured or locked still serves, so the system's errors are passed over.

namespace frit {
namespace {

namespace fs = std::filesystem;

constexpr uint32_t default_megabytes = 2000;
constexpr time_t minute = 60;

// A running compile holds a lock on one byte of this file: the time from which entries are its own.
// The system releases it however the process ends. The file's own time is that of the last pruning.
constexpr std::string_view users_file = "users.lock";

struct CacheEntry {
  time_t last_use = 0;
  fs::path path;
  uint64_t bytes = 0;
};

struct stat status_of(const fs::path &path) {
  struct stat status = {};
  lstat(path.c_str(), &status);
  return status;
}

void touch(const fs::path &path) {
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
}

std::vector<fs::path> list(const fs::path &folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator item(folder, error), end; item != end; item.increment(error)) {
    paths.push_back(item->path());
  }
  return paths;
}

// As `du` counts them: most files are smaller than a block.
uint64_t bytes_on_disk(const fs::path &path) {
  const struct stat status = status_of(path);
  uint64_t bytes = std::max<uint64_t>(status.st_blocks * 512, status.st_size);
  for (const fs::path &inner : S_ISDIR(status.st_mode) ? list(path) : std::vector<fs::path>()) {
    bytes += bytes_on_disk(inner);
  }
  return bytes;
}

bool is_protected(const OpenFile &users, time_t last_use) {
  struct flock earlier = {.l_type = F_WRLCK, .l_len = std::max<time_t>(last_use, 0) + 1};
  return fcntl(users.number(), F_OFD_GETLK, &earlier) != 0 || earlier.l_type != F_UNLCK;
}

bool remove_unless_protected(const OpenFile &users, const fs::path &entry) {
  const OpenFile folder(entry.parent_path());
  folder.lock();
  std::error_code error;
  return !is_protected(users, status_of(entry).st_mtime) && fs::remove_all(entry, error) > 0 &&
         !error;
}

}  // namespace

uint64_t cache_limit() {
  uint32_t megabytes = default_megabytes;
  const char *given = std::getenv("FRIT_CACHE_MB");
  if (const std::string_view text = given == nullptr ? "" : given; !text.empty()) {
    const auto [end, error] = std::from_chars(text.begin(), text.end(), megabytes);
    if (error != std::errc() || end != text.end()) {
      fail("FRIT_CACHE_MB must be a whole number of megabytes, such as {}, but is '{}'",
           default_megabytes, text);
    }
  }
  return megabytes * uint64_t{1'000'000};
}

void protect_recent_entries(const fs::path &cache) {
  static const OpenFile users(cache / users_file, O_RDONLY | O_CREAT);
  struct flock start = {.l_type = F_RDLCK, .l_start = std::time(nullptr) - minute, .l_len = 1};
  fcntl(users.number(), F_OFD_SETLK, &start);
}

void mark_used(const fs::path &entry) {
  // With this lock, the entry is either gone already or seen to be in use.
  const OpenFile folder(entry.parent_path());
  folder.lock(LOCK_SH);
  touch(entry);
}

void prune_cache(const fs::path &cache, uint64_t limit) {
  if (std::abs(std::time(nullptr) - status_of(cache / users_file).st_mtime) < minute) {
    return;
  }
  touch(cache / users_file);

  std::vector<CacheEntry> entries;
  uint64_t total = 0;
  for (const char *folder : {"v1/kernels", "graphs-v1"}) {
    for (const fs::path &path : list(cache / folder)) {
      entries.push_back({status_of(path).st_mtime, path, bytes_on_disk(path)});
      total += entries.back().bytes;
    }
  }
  std::ranges::sort(entries, {}, &CacheEntry::last_use);
  const OpenFile users(cache / users_file);
  for (const CacheEntry &entry : entries) {
    if (total > limit && remove_unless_protected(users, entry.path)) {
      total -= entry.bytes;
    }
  }
}

}  // namespace frit
