#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <mutex>
#include <string>

namespace frit {

// Folders of compiled kernels, each named by the digest of all that went into it. An entry appears
// whole or not at all, so any number of threads and processes may share a cache.
class KernelCache {
 public:
  using Spare = std::function<std::filesystem::path()>;

  // In $FRIT_CACHE_DIR, else under $XDG_CACHE_HOME, else under ~/.cache. If that cannot be written
  // to, its entries still serve, and new ones go in the folder that `spare` makes.
  explicit KernelCache(Spare spare = nullptr);
  KernelCache(const KernelCache &) = delete;
  KernelCache &operator=(const KernelCache &) = delete;
  // Brings the cache within its size. What this process has used stays until it ends.
  ~KernelCache();

  std::filesystem::path folder_of(const std::string &key) const;
  // Whether the entry is there, and its files are as they were written. This counts as a use.
  bool has(const std::string &key) const;
  // Has `fill` write an entry's files in a new folder.
  void add(const std::string &key,
           const std::function<void(const std::filesystem::path &)> &fill) const;

  // Where temporary folders go.
  std::filesystem::path workspaces() const;

 private:
  std::filesystem::path root_;  // or empty, if there is no place for one
  std::string problem_;         // why it cannot be written to, if so
  Spare spare_;
  mutable std::mutex spare_mutex_;
  uint64_t limit_;
};

}  // namespace frit
