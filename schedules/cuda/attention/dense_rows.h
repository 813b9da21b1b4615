#pragma once

#include <optional>

#include "kernel/fusion.h"

namespace frit::cuda {

// Keys or values whose rows each lie dense in an input, from a 16-byte boundary on. They are evenly
// spaced, or a gather picks them, as from the pages of a cache.
struct DenseRows {
  size_t input = 0;
  bool is_aligned = false;
  // Over the operand's axes. Two batches for which these are the same have the same rows.
  Indices places;
  // Unless they are gathered.
  struct Spacing {
    Dim origin;
    Dim stride;
  };
  std::optional<Spacing> spacing;
};

std::optional<DenseRows> as_dense_rows(const Fusion &fusion, size_t operand, ElementType type);

// The gather that a value is a view or a cast of, if that takes whole rows.
std::optional<Value> row_gather_behind(const Graph &graph, Value value);

}  // namespace frit::cuda
