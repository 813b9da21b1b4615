#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace frit {

// A boolean takes one byte, which holds 0 or 1.
enum class ElementType : uint8_t {
  boolean,
  i8,
  i16,
  i32,
  i64,
  u8,
  u16,
  u32,
  u64,
  f16,
  bf16,
  f32,
  f64,
};

// The spelling in text forms: "bool", "i64", "bf16".
std::string_view name_of(ElementType type);
std::optional<ElementType> element_type_named(std::string_view name);

int bytes_of(ElementType type);
bool is_float(ElementType type);
bool is_signed_integer(ElementType type);
bool is_unsigned_integer(ElementType type);

inline bool is_integer(ElementType type) {
  return is_signed_integer(type) || is_unsigned_integer(type);
}

inline bool is_half(ElementType type) {
  return type == ElementType::f16 || type == ElementType::bf16;
}

}  // namespace frit
