#pragma once

#include <filesystem>
#include <vector>

#include "cli/tune/log.h"
#include "driver/kernel_builder.h"

namespace frit::cli {

// A kernel of the model's that may be tuned.
struct Subject {
  Trial trial;  // with no candidates
  Graph graph;
  Launch launch;        // the first of its launches in the model
  Settings recorded;    // what the records in force give it
  double estimate = 0;  // of all its launches' microseconds, until they are timed
};

// Every distinct kernel of the plan's entries. A dimension that `sizes` lacks is as near to 64 as
// its range allows. `settings` are the records' for each of the plan's kernels.
std::vector<Subject> subjects_of(const Plan &plan, const std::vector<Settings> &settings,
                                 const Target &target, const SymbolValues &sizes, int64_t integers);

CompiledKernel build_candidate(const Subject &subject, const Settings &settings,
                               const KernelBuilder &builder);

// Writes a trial of the candidates to `folder`, building them in parallel. Those that cannot be
// built are left out, and logged as failed.
void build_trial(const Subject &subject, const std::vector<Settings> &candidates,
                 const KernelBuilder &builder, const std::filesystem::path &folder, TuningLog &log);

}  // namespace frit::cli
