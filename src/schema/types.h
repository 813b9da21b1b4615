#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace frit {

enum class ElementType : uint8_t {
#define FRIT_TYPE(type, ...) type,
#include "schema/types.def"
#undef FRIT_TYPE
};

enum class TypeKind : uint8_t { boolean, signed_integer, unsigned_integer, real };

// A row of `types.def`.
struct TypeInfo {
  ElementType type;
  std::string_view name;  // in text forms, plans and messages
  int bits;
  TypeKind kind;
  int32_t code;
  int onnx_code;
  int dlpack_code;
  std::string_view safetensors_name;
  std::string_view npy_name;
  std::string_view python_name;
};

inline constexpr std::array element_types = {
#define FRIT_TYPE(type, name, bits, kind, ...) \
  TypeInfo{ElementType::type, name, bits, TypeKind::kind, __VA_ARGS__},
#include "schema/types.def"
#undef FRIT_TYPE
};

constexpr const TypeInfo &info_of(ElementType type) {
  return element_types[static_cast<size_t>(type)];
}

// The type whose `column` has that value.
template <typename Column, typename Value>
constexpr std::optional<ElementType> type_with(Column TypeInfo::*column, const Value &value) {
  for (const TypeInfo &info : element_types) {
    if (info.*column == value) {
      return info.type;
    }
  }
  return std::nullopt;
}

constexpr std::optional<ElementType> element_type_named(std::string_view name) {
  return type_with(&TypeInfo::name, name);
}

constexpr std::string_view name_of(ElementType type) {
  return info_of(type).name;
}

// Of one element, in whole bytes.
constexpr int bytes_of(ElementType type) {
  return (info_of(type).bits + 7) / 8;
}

constexpr bool is_float(ElementType type) {
  return info_of(type).kind == TypeKind::real;
}

constexpr bool is_signed_integer(ElementType type) {
  return info_of(type).kind == TypeKind::signed_integer;
}

constexpr bool is_unsigned_integer(ElementType type) {
  return info_of(type).kind == TypeKind::unsigned_integer;
}

constexpr bool is_integer(ElementType type) {
  return is_signed_integer(type) || is_unsigned_integer(type);
}

constexpr bool is_half(ElementType type) {
  return is_float(type) && info_of(type).bits == 16;
}

constexpr bool is_fp8(ElementType type) {
  return is_float(type) && info_of(type).bits == 8;
}

// It is stored as its bits, and computed with as float32.
constexpr bool is_narrow_float(ElementType type) {
  return is_half(type) || is_fp8(type);
}

// How a narrow float shares out the bits after its sign.
struct FloatFormat {
  int fraction_bits;
  int bias;
  int largest;  // the bits of its greatest finite number
  bool has_infinity;
};

constexpr FloatFormat format_of(ElementType type) {
  switch (type) {
    case ElementType::f8e4m3:
      return {3, 7, 0x7e, false};
    case ElementType::f8e5m2:
      return {2, 15, 0x7b, true};
    case ElementType::f16:
      return {10, 15, 0x7bff, true};
    default:
      return {7, 127, 0x7f7f, true};
  }
}

}  // namespace frit
