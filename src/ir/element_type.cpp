#include "ir/element_type.h"

#include <array>

namespace frit {
namespace {

enum class Family : uint8_t { boolean, signed_integer, unsigned_integer, real };

struct Row {
  std::string_view name;
  int bytes;
  Family family;
};

// In the order of ElementType.
constexpr std::array<Row, 13> rows = {{
    {"bool", 1, Family::boolean},
    {"i8", 1, Family::signed_integer},
    {"i16", 2, Family::signed_integer},
    {"i32", 4, Family::signed_integer},
    {"i64", 8, Family::signed_integer},
    {"u8", 1, Family::unsigned_integer},
    {"u16", 2, Family::unsigned_integer},
    {"u32", 4, Family::unsigned_integer},
    {"u64", 8, Family::unsigned_integer},
    {"f16", 2, Family::real},
    {"bf16", 2, Family::real},
    {"f32", 4, Family::real},
    {"f64", 8, Family::real},
}};

const Row &row_of(ElementType type) {
  return rows.at(static_cast<size_t>(type));
}

}  // namespace

std::string_view name_of(ElementType type) {
  return row_of(type).name;
}

std::optional<ElementType> element_type_named(std::string_view name) {
  for (size_t index = 0; index < rows.size(); ++index) {
    if (rows[index].name == name) {
      return static_cast<ElementType>(index);
    }
  }
  return std::nullopt;
}

int bytes_of(ElementType type) {
  return row_of(type).bytes;
}

bool is_float(ElementType type) {
  return row_of(type).family == Family::real;
}

bool is_signed_integer(ElementType type) {
  return row_of(type).family == Family::signed_integer;
}

bool is_unsigned_integer(ElementType type) {
  return row_of(type).family == Family::unsigned_integer;
}

}  // namespace frit
