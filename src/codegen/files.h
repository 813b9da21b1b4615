#pragma once

#include <map>
#include <string>

namespace frit {

// What compiling a kernel makes: contents by file name.
using Files = std::map<std::string, std::string>;

}  // namespace frit
