#pragma once

#include <string>
#include <string_view>

namespace frit {

// In double quotes, with `"`, `\` and control characters escaped as `\` and two hex digits.
std::string quote(std::string_view text);

// Bare if it is an identifier, and else quoted.
std::string spell_name(std::string_view name);

bool is_identifier_character(char character);

}  // namespace frit
