#pragma once

#include <string>

#include "harness/description.h"

namespace frit::tools {

// A summary of a screen, and then each kernel with its family and its boundaries.
std::string explain(const Description &artifact);

}  // namespace frit::tools
