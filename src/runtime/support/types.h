#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

#include "frit/runtime.h"

namespace frit::runtime {

struct Type {
  frit_type code;
  std::string_view name;  // in plans and messages
  std::string_view safetensors_name;
  int64_t bytes;
};

inline constexpr std::array<Type, 13> types = {{
    {FRIT_BOOL, "bool", "BOOL", 1},
    {FRIT_I8, "i8", "I8", 1},
    {FRIT_I16, "i16", "I16", 2},
    {FRIT_I32, "i32", "I32", 4},
    {FRIT_I64, "i64", "I64", 8},
    {FRIT_U8, "u8", "U8", 1},
    {FRIT_U16, "u16", "U16", 2},
    {FRIT_U32, "u32", "U32", 4},
    {FRIT_U64, "u64", "U64", 8},
    {FRIT_F16, "f16", "F16", 2},
    {FRIT_BF16, "bf16", "BF16", 2},
    {FRIT_F32, "f32", "F32", 4},
    {FRIT_F64, "f64", "F64", 8},
}};

// The type whose `field` is `value`, or null.
template <typename Field, typename Value>
const Type *find_type(Field Type::*field, const Value &value) {
  const auto *found = std::ranges::find(types, value, field);
  return found == types.end() ? nullptr : found;
}

}  // namespace frit::runtime
