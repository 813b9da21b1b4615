#pragma once

#include <filesystem>
#include <string>

#include "harness/description.h"

namespace frit::tools {

// Any text, such as a name from a model, as text of an element or of a quoted attribute.
std::string escaped(std::string_view text);

// Text as an element that a click opens or closes.
std::string listing(const std::string &title, const std::string &text, bool is_open = false);

// A kernel's schedule and code as listings, from `dump`, or if that is empty from the kernel cache.
std::string code_of(const Description &artifact, const std::string &symbol,
                    const std::filesystem::path &dump);

}  // namespace frit::tools
