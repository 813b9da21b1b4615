#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "driver/compile.h"

namespace frit::tools {

struct TuneOptions {
  std::filesystem::path records;
  std::filesystem::path trials;  // if not empty, candidates are built there and not timed
  SymbolValues sizes;
  unsigned budget = 60;              // in seconds
  unsigned patience = 60;            // the seconds that building a candidate may take, or timing it
  std::optional<size_t> candidates;  // of a kernel, in one trial
  int64_t integers = 0;
  // The command of a process that calls `time_candidates`, with the three words that are added.
  std::vector<std::string> timer;
};

// Writes the records, and returns a report of them. The model may be a folder of trials.
std::string tune(const CompileOptions &compile, const TuneOptions &options);

// Times a trial in this process, which must end at the first candidate that fails.
void time_candidates(const std::filesystem::path &folder, const std::filesystem::path &log_file,
                     unsigned patience);

}  // namespace frit::tools
