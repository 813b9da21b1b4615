#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "runtime/support/types.h"

namespace frit::runtime {

struct StoredTensor {
  std::string type_name;       // as the file spells it
  const Type *type = nullptr;  // null for one that Frit lacks
  std::vector<int64_t> extents;
  std::span<const std::byte> bytes;  // within the file, and of the right size if `type` is known
};

// The tensors of a safetensors file, by name. `source` is what messages call the file.
std::map<std::string, StoredTensor> index_safetensors(std::span<const std::byte> file,
                                                      const std::string &source);

}  // namespace frit::runtime
