#pragma once

#include <filesystem>

#include "cli/tune/log.h"
#include "ir/error.h"

namespace frit::cli {

// A kernel's defaults cannot be run here, so its candidates have nothing to be compared with.
class UntimedKernel : public Error {
 public:
  using Error::Error;
};

// Checks and times each of a trial's candidates that the log lacks, and logs it. That happens in
// other processes, so one that crashes, or outlasts `patience` seconds, is only logged as failed.
void time_trial(const std::filesystem::path &folder, TuningLog &log, unsigned patience);

}  // namespace frit::cli
