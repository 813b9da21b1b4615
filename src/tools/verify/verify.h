#pragma once

#include <cstdio>
#include <filesystem>
#include <optional>

#include "harness/inputs.h"

namespace frit::tools {

struct VerifyOptions {
  std::filesystem::path artifact;  // one of the model; or empty, to compile it
  std::optional<double> tolerance;
  std::map<std::string, std::filesystem::path> expected;  // outputs, if the user has saved some
};

// Compares one call with the reference's, and writes each output's error to `report`. On a mismatch
// or a NaN it throws an Error that names the kernel at fault.
void verify_model(CompileOptions model_options, const CallOptions &call,
                  const VerifyOptions &options, std::FILE *report);

}  // namespace frit::tools
