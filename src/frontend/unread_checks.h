#pragma once

#include "frontend/builder.h"

namespace frit {

// A kernel computes only the elements that are read, where the source computes them all and fails
// on any. So each check that the results do not wholly need, and each such gather or scatter at the
// caller's indices, is folded to one boolean, which a result then checks. Most models have none.
//
// It works on the builder's current entry, which must still have its dead code.
void keep_unread_checks(Builder &builder);

}  // namespace frit
