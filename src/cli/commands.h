#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "driver/compile.h"

// Each prints its result on stdout, and throws if it fails.

namespace frit::cli {

struct CallOptions {
  std::filesystem::path artifact;
  std::string entry;  // or empty, for the first
  std::map<std::string, std::filesystem::path> inputs;
};

void compile_command(const CompileOptions &options);
void run_command(const CallOptions &options, const std::filesystem::path &output);
// `dims` shape the inputs that are not given.
void bench_command(const CallOptions &options, const SymbolValues &dims);
void explain_command(const std::filesystem::path &artifact);

}  // namespace frit::cli
