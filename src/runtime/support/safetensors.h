#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/support/byte_source.h"
#include "schema/types.h"

namespace frit::runtime {

// Of a header or an index. Enough for 100,000 tensors. Parsed, it may take forty times as much.
constexpr uint64_t largest_header = 16'000'000;

struct StoredTensor {
  std::string type_name;            // as the file spells it
  std::optional<ElementType> type;  // unless Frit lacks it
  std::vector<int64_t> extents;
  const ByteSource *source = nullptr;
  uint64_t offset = 0;
  uint64_t bytes = 0;  // within the source, and of the right size if `type` is known

  // Whether it has that type, or has 16 bits and that is f32, which loses nothing.
  bool converts_to(ElementType wanted) const;
  // Reads `count` elements from `first` on, as a type that it converts to.
  void read(ElementType wanted, uint64_t first, size_t count, std::byte *to) const;
};

// The tensors of a safetensors file, by name.
std::map<std::string, StoredTensor> index_safetensors(const ByteSource &source);

}  // namespace frit::runtime
