#pragma once

#include <vector>

#include "ir/graph.h"
#include "reference/array.h"

namespace frit::reference {

// One node, with its operands' values.
struct Call {
  const Node &node;
  const SymbolValues &symbols;
  std::vector<const Array *> operands;

  const Array &operator[](size_t position) const { return *operands.at(position); }
  Index evaluate(const Shape &dims, const Index &axes = {}) const;
};

// Fills `result`, which has the node's type and shape and holds zeros. Takes no source.
void compute(const Call &call, Array &result);

}  // namespace frit::reference
