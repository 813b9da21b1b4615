#pragma once

#include "frontend/builder.h"

namespace frit {

// The same bits, as another type of the same width. A byte that is not 0 is a true boolean.
Array bitcast(const Array &x, ElementType type);

}  // namespace frit
