#pragma once

#include <cstddef>
#include <cstdint>

#include "frit/runtime.h"

// How Python pickles a model, whose weights exist only as `load` prepared them. It is no part of
// the C interface, and any change to it takes a new `snapshot_version`.

namespace frit::runtime {

// What to pass to NAME_api for a SnapshotTable. An artifact that has none returns null.
constexpr uint32_t snapshot_version = 0x73000001;

// A snapshot is in the host's memory, and only the library that saved it can load it.
struct SnapshotTable {
  int (*measure)(const frit_model *model, uint64_t *bytes, frit_error *error);
  int (*save)(const frit_model *model, std::byte *snapshot, frit_error *error);
  // The snapshot is the `data`.
  int (*load)(const frit_weights *snapshot, frit_model **model, frit_error *error);
};

}  // namespace frit::runtime
