#include "ir/tensor_cores.h"

#include <algorithm>

namespace frit {

std::optional<ElementType> tensor_core_operands(ElementType type, const Target &target) {
  if (is_half(type)) {
    return type;
  }
  if (type == ElementType::f32 && target.precision != Precision::f32) {
    return stored_type(target.precision);
  }
  return std::nullopt;
}

int64_t most_streamed_rows(int64_t depth) {
  constexpr int64_t most_elements = int64_t{24} * 1024;
  return depth == 0 || depth % 8 != 0 ? 0 : std::min<int64_t>(most_elements / depth, 8);
}

bool is_hopper(const Target &target) {
  return target.architectures.at(0) == "sm_90a";
}

}  // namespace frit
