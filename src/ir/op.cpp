#include "ir/op.h"

#include <array>
#include <limits>

namespace frit {
namespace {

constexpr int many = std::numeric_limits<int>::max();

constexpr std::array table = {
#define FRIT_OP(name, op_class, from, to, types, cost) \
  OpInfo{#name, OpClass::op_class, from, to, OpTypes::types, cost},
#include "ir/ops.def"
#undef FRIT_OP
};

}  // namespace

const OpInfo &info_of(Op op) {
  return table.at(static_cast<size_t>(op));
}

std::optional<Op> op_named(std::string_view name) {
  for (size_t index = 0; index < table.size(); ++index) {
    if (table[index].name == name) {
      return static_cast<Op>(index);
    }
  }
  return std::nullopt;
}

}  // namespace frit
