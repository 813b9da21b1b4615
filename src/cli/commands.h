#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "driver/compile.h"

// Each prints its result on stdout, and throws if it fails.

namespace frit::cli {

struct CallOptions {
  std::filesystem::path artifact;
  std::string entry;  // or empty, for the first
  std::map<std::string, std::filesystem::path> inputs;
  // For inputs that have no file: the value of all their elements, and the sizes of dimensions.
  std::map<std::string, double> fills;
  SymbolValues sizes;
};

struct BenchOptions {
  bool lists_kernels = false;
  std::filesystem::path trace;  // or empty, for none
};

void compile_command(const CompileOptions &options);
void run_command(const CallOptions &options, const std::filesystem::path &output);
void bench_command(const CallOptions &options, const BenchOptions &bench);
void explain_command(const std::filesystem::path &artifact);
// Compiles the model, unless `call` names an artifact of it.
void verify_command(CompileOptions options, CallOptions call, std::optional<double> tolerance);

}  // namespace frit::cli
