#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace frit {

// What a kernel may count on, of one of the buffers that it is called with.
struct KernelPort {
  bool is_aligned = true;  // it starts on a vector's boundary
  bool is_fixed = false;   // it is aligned, and holds the same at every call, as weights do
};

// A kernel's text spells these in the names of its inputs and outputs. Records know a kernel by a
// digest of that text, so the spelling must not change.
std::string name_of(const KernelPort &port, size_t position);
// Of its inputs, and then of its outputs.
std::vector<KernelPort> ports_of_kernel(const Graph &kernel);

// Whether it is for multi-tensor apply, as an input with the attribute `listed` says. It may then
// be run for many calls at once, and if it is elementwise, with outputs that lie over inputs.
bool is_multi_tensor(const Graph &kernel);

}  // namespace frit
