#pragma once

#include <vector>

#include "ir/graph.h"
#include "ir/index_map.h"

namespace frit {

// An input, iota, gather or anchor that an element of a kernel's value needs, and which element.
struct Read {
  Value value;
  Indices indices;
};

// The accesses that maps and views lead to from `value` at `indices`.
std::vector<Read> accesses_of(const Graph &kernel, Value value, const Indices &indices);

// For each input of a kernel, whether its only output may be written over it: no element is read
// after the one at its address has been written.
std::vector<bool> overwritable_inputs(const Graph &kernel);

}  // namespace frit
