#pragma once

#include <string>

#include "ir/graph.h"

// What a kernel's graph says of the buffers that it is called with.

namespace frit {

constexpr const char *unaligned_prefix = "unaligned_";
constexpr const char *fixed_prefix = "fixed_";

// Whether the input or output of a kernel that has this name starts on a vector's boundary.
bool is_aligned(const std::string &port);
// Whether the input that has this name holds the same at every call.
bool is_fixed(const std::string &port);

// Whether it reads an input with the attribute `listed`. It may then be run for many calls at once,
// and if it is elementwise, with outputs that lie over inputs.
bool is_listed(const Graph &kernel);

}  // namespace frit
