#pragma once

#include <set>
#include <string>
#include <vector>

#include "kernel/layout.h"
#include "kernel/ports.h"
#include "planner/fusion/group.h"

namespace frit {

// A group as a graph of its own, free of names and numbers from the model so that equal kernels
// are equal graphs.
//
// Its inputs and outputs are buffers as they lie in memory. An output is a value of the loops'
// shape, or a view of one to store it through. Pads and concatenations are spelled as selects. A
// scatter's data is no input: it is in the output already.
struct Kernel {
  Graph graph;
  std::vector<Value> inputs;  // the model's value for each input
};

// How the values of a graph lie in memory.
struct Storage {
  std::vector<ElementType> types;
  std::vector<bool> rounded;  // as `rounding.h` says
  Layouts layouts;
  std::set<Value> unaligned;  // in the caller's memory, which has only its element's alignment
  std::set<Value> fixed;      // written before any call, as weights are

  struct Part {
    Value whole;
    Dim inset;  // in bytes
  };
  std::map<Value, Part> parts;  // of concats, in whose buffers they lie

  // The node that has the shape of a value's buffer.
  Value image_of(Value value) const {
    const auto found = layouts.find(value);
    return found == layouts.end() ? value : found->second;
  }
};

Kernel extract_kernel(const Graph &graph, const FusedGroup &group, const Storage &storage);

// The kernel that copies one buffer to another.
Graph copy_kernel(ElementType type, const Shape &shape);

}  // namespace frit
