#pragma once

#include <string>

#include "cli/commands.h"
#include "cli/description.h"

namespace frit::cli {

// One page of HTML, which has no script and needs no other file.
std::string page_of(const Description &artifact, const ExplainOptions &options);

}  // namespace frit::cli
