#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "cli/description.h"

// Seeded values for what the user has not given.

namespace frit::cli {

using Tensors = std::map<std::string, Tensor>;

// Floats are normal with the given deviation. Integers are 0, which is in range for whatever they
// index, and booleans are true. Past a million elements the values repeat, so gigabytes are quick.
Tensor made_up_tensor(ElementType type, const std::vector<int64_t> &extents, uint32_t seed,
                      double deviation = 1);

// One that keeps the values of a deep model finite: a matrix is scaled by its size, and a vector is
// positive, as it may be a variance.
Tensor made_up_weight(const Port &port, uint32_t seed);

Tensor filled_tensor(ElementType type, const std::vector<int64_t> &extents, double value);

// Every input of the entry: read from its file, filled with its value, or else made up. A dimension
// that nothing sets is as near to `usual_size` as its range allows.
Tensors choose_inputs(const Description::Entry &entry, const CallOptions &options,
                      int64_t usual_size);

std::vector<int64_t> extents_of(const Shape &shape, const SymbolValues &dims = {});

}  // namespace frit::cli
