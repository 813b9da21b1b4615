#pragma once

#include <filesystem>

#include "ir/error.h"
#include "tune/log.h"
#include "tune/tune.h"

namespace frit::tools {

// A kernel's defaults cannot be run here, so its candidates have nothing to be compared with.
class UntimedKernel : public Error {
 public:
  using Error::Error;
};

// Checks and times each of a trial's candidates that the log lacks, and logs it. That happens in
// other processes, so one that crashes, or outlasts the patience, is only logged as failed.
void time_trial(const std::filesystem::path &folder, TuningLog &log, const TuneOptions &options);

}  // namespace frit::tools
