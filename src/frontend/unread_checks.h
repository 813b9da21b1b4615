#pragma once

#include <optional>
#include <vector>

#include "frontend/builder.h"

namespace frit {

// A kernel computes only the elements that are read, where the source computes them all and fails
// on any. So each check that the results do not wholly need, and each such gather or scatter at the
// caller's indices, is folded to one boolean, which a result then checks. Most models have none.
//
// It works on the builder's current entry, which must still have its dead code.
void keep_unread_checks(Builder &builder);

// The same for the nodes of a loop's body or a branch, from `first` on, if any of them can fail. It
// gives a boolean for the region to return, which is true unless the call has failed.
std::optional<Array> keep_unread_checks(Builder &builder, Value first,
                                        const std::vector<Array> &results);

}  // namespace frit
