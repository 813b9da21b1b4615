#pragma once

#include <map>
#include <string>

#include "ir/graph.h"

// For a graph whose operands are to be plain once they lie in memory.

namespace frit::cuda {

// Whether the operand's last axis is dense, and each other from `first` on has a stride, all in
// multiples of `run` elements. That may be because its producer can store it so.
bool is_strided(const Graph &graph, Value operand, int first, int run = 1);

// With zeros after it along `axis`, up to whole runs at least.
Value rounded_up(Graph &graph, Value value, size_t axis, int run);

// A backward pass multiplies by a gradient and then by its transpose, and many layers have one
// mask. They all read one copy.
class PlainCopies {
 public:
  // Unless they `are_stored`, fusion weighs each copy against a prologue.
  explicit PlainCopies(bool are_stored = false) : are_stored_(are_stored) {}

  // The same matrices, as a view of a copy whose rows start at multiples of `run` elements.
  Value of(Graph &graph, Value matrix, int run, const std::string &layer);

 private:
  bool are_stored_;
  std::map<std::pair<Value, std::string>, Value> copies_;
};

}  // namespace frit::cuda
