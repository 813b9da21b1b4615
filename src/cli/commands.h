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

// All but the first may be empty.
struct ExplainOptions {
  std::filesystem::path artifact;
  std::filesystem::path html;
  std::filesystem::path dump;
  std::filesystem::path trace;
};

struct TuneOptions {
  std::filesystem::path records;
  std::filesystem::path trials;  // if not empty, candidates are built there and not timed
  SymbolValues sizes;
  unsigned budget = 60;              // in seconds
  unsigned patience = 60;            // the seconds that building a candidate may take, or timing it
  std::optional<size_t> candidates;  // of a kernel, in one trial
  int64_t integers = 0;
};

void compile_command(const CompileOptions &options);
void run_command(const CallOptions &options, const std::filesystem::path &output);
void bench_command(const CallOptions &options, const BenchOptions &bench);
void explain_command(const ExplainOptions &options);
// Compiles the model, unless `call` names an artifact of it.
void verify_command(CompileOptions options, CallOptions call, std::optional<double> tolerance);
// The model may be a folder of trials.
void tune_command(const CompileOptions &compile, const TuneOptions &options);
// The process in which `tune_command` times a trial. It ends at the first candidate that fails.
void trial_command(const std::filesystem::path &folder, const std::filesystem::path &log_file,
                   unsigned patience);

}  // namespace frit::cli
