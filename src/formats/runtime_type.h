#pragma once

#include "ir/element_type.h"
#include "runtime/support/types.h"

// The compiler and the runtime number their element types apart, and name them alike.

namespace frit {

const runtime::Type &runtime_type(ElementType type);
ElementType element_type(const runtime::Type &type);

}  // namespace frit
