#include "ir/quote.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

namespace frit {

std::string quote(std::string_view text) {
  std::string result = "\"";
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    if (byte < ' ' || byte == '"' || byte == '\\') {
      result += fmt::format("\\{:02x}", byte);
    } else {
      result += character;
    }
  }
  return result + '"';
}

std::string spell_name(std::string_view name) {
  const bool is_identifier = !name.empty() && !std::isdigit(static_cast<unsigned char>(name[0])) &&
                             std::ranges::all_of(name, is_identifier_character);
  // Bare, these two would read as real numbers.
  return is_identifier && name != "inf" && name != "nan" ? std::string(name) : quote(name);
}

bool is_identifier_character(char character) {
  return std::isalnum(static_cast<unsigned char>(character)) || character == '_';
}

}  // namespace frit
