#pragma once

#include "generators/axes.h"
#include "ir/fault.h"

namespace frit {

// Reports `fault` as the call's unless `is_valid`. It gives an int 0, which the caller must use.
Expr report_unless(const Expr &is_valid, Fault fault);

}  // namespace frit
