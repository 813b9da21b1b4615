#pragma once

#include <filesystem>
#include <vector>

#include "driver/kernel_builder.h"
#include "tune/log.h"
#include "tune/subjects.h"

namespace frit::tools {

// Builds the candidates of subjects into trials.
class TrialBuilder {
 public:
  // The kernels of a close call take their settings from `records`.
  TrialBuilder(const KernelBuilder &kernels, const std::vector<Record> &records)
      : kernels_(kernels), records_(records) {}

  // Up to `count` settings that the log lacks. It gives none once nothing is left to try.
  std::vector<Settings> next_candidates(const Subject &subject, const TuningLog &log,
                                        size_t count) const;

  // Writes a trial of the candidates to `folder`, building them in parallel. Those that cannot be
  // built are left out, and logged as failed.
  void build(const Subject &subject, const std::vector<Settings> &candidates,
             const std::filesystem::path &folder, TuningLog &log) const;

  std::filesystem::path workspaces() const { return kernels_.cache().workspaces(); }

 private:
  Variant compile(const Subject &subject, const Settings &settings) const;

  const KernelBuilder &kernels_;
  const std::vector<Record> &records_;
};

}  // namespace frit::tools
