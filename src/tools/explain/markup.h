#pragma once

#include <string>
#include <string_view>

namespace frit::tools {

// Any text, such as a name from a model, as text of an element or of a quoted attribute.
inline std::string escaped(std::string_view text) {
  std::string result;
  for (const char character : text) {
    const bool is_special = std::string_view("&<>\"'").find(character) != std::string_view::npos;
    result += is_special ? "&#" + std::to_string(character) + ";" : std::string(1, character);
  }
  return result;
}

}  // namespace frit::tools
