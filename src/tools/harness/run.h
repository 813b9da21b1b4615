#pragma once

#include "harness/inputs.h"

namespace frit::tools {

// Calls an artifact once, and writes each output to a .npy file. It returns a line for each.
std::string run_once(const Description &artifact, const CallOptions &options,
                     const std::filesystem::path &output);

}  // namespace frit::tools
