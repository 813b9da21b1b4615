#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace frit {

// Runs a program, with no shell, and returns what it printed on stdout and stderr. Throws an Error
// with that output if it fails, and ends it if this process is interrupted. It starts in `folder`,
// if one is given. Any thread may call this.
std::string run_program(const std::vector<std::string> &arguments,
                        const std::filesystem::path &folder = {});

}  // namespace frit
