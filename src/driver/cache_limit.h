#pragma once

#include <cstdint>
#include <filesystem>

// Keeps the cache, of kernels and of torch.compile's graphs, within its size. An entry is a folder,
// whose time is that of its last use. `python/frit/_torch/graph_cache.py` follows the same rules.

namespace frit {

// $FRIT_CACHE_MB in bytes, or the default. Throws an Error if that is not a number.
uint64_t cache_limit();

// Until this process ends, no entry that is used from now on, or was in the last minute, is
// removed.
void protect_recent_entries(const std::filesystem::path &cache);

// Call it before reading an entry, which may be missing.
void mark_used(const std::filesystem::path &entry);

// Removes the entries that were used longest ago, until the rest take at most `limit` bytes or are
// protected. Measuring a large cache takes a while, so this does so at most once a minute.
void prune_cache(const std::filesystem::path &cache, uint64_t limit);

}  // namespace frit
