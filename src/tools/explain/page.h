#pragma once

#include <filesystem>
#include <string>

#include "harness/description.h"

namespace frit::tools {

// Either may be empty.
struct PageOptions {
  std::filesystem::path dump;
  std::filesystem::path trace;
};

// One page of HTML, which has no script and needs no other file.
std::string page_of(const Description &artifact, const PageOptions &options);

}  // namespace frit::tools
