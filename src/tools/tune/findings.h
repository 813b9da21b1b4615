#pragma once

#include <filesystem>
#include <vector>

#include "tune/log.h"

// What the log says of some kernels, each given by any one of its trials.

namespace frit::tools {

// Writes a record for each kernel that has been timed. The file's other lines stay as they are.
void write_findings(const std::filesystem::path &file, const std::vector<Trial> &kernels,
                    const TuningLog &log);

std::string findings_text(const std::vector<Trial> &kernels, const TuningLog &log);

}  // namespace frit::tools
