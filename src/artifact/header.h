#pragma once

#include <string>

#include "artifact/contents.h"

namespace frit {

// Throws unless `name` can name an artifact's files and start its C identifiers.
void check_artifact_name(const std::string &name);

// NAME.h: the C interface, the artifact's function, and a constant for each entry and port.
std::string header_text(const Contents &contents);

}  // namespace frit
