#include "ir/tensor_cores.h"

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

bool is_hopper(const Target &target) {
  return target.architectures.at(0) == "sm_90a";
}

}  // namespace frit
