#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "harness/description.h"

// The tensors of a call: read from files, or seeded values for what the user has not given.

namespace frit::tools {

using Tensors = std::map<std::string, Tensor>;

struct CallOptions {
  std::string entry;  // or empty, for the first
  std::map<std::string, std::filesystem::path> inputs;
  // For inputs that have no file: the value of all their elements, and the sizes of dimensions.
  std::map<std::string, double> fills;
  SymbolValues sizes;
};

// Floats are normal with the given deviation. Integers are 0, which is in range for whatever they
// index, and booleans are true. Past a million elements the values repeat, so gigabytes are quick.
Tensor made_up_tensor(ElementType type, const std::vector<int64_t> &extents, uint32_t seed,
                      double deviation = 1);

// One that keeps the values of a deep model finite: a matrix is scaled by its size, and a vector is
// positive, as it may be a variance.
Tensor made_up_weight(const Port &port, uint32_t seed);

Tensor filled_tensor(ElementType type, const std::vector<int64_t> &extents, double value);

// Reads the inputs' files, and throws if the entry has no input of such a name.
Tensors read_inputs(const Description::Entry &entry, const CallOptions &options);

// Every input of the entry: read from its file, filled with its value, or else made up. A dimension
// that nothing sets is as near to `size` as its range allows, or else has its usual size.
Tensors choose_inputs(const Description::Entry &entry, const CallOptions &options,
                      std::optional<int64_t> size = {});

std::vector<int64_t> extents_of(const Shape &shape, const SymbolValues &dims = {});

}  // namespace frit::tools
