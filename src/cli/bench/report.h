#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cli/bench/ceilings.h"
#include "cli/bench/work.h"

namespace frit::cli {

struct TimedLaunch {
  std::string symbol;
  std::vector<std::string> layers;
  Work work;
  double microseconds = 0;
  SymbolValues dims;
};

// A line for each distinct kernel, the one that takes most of a call first.
void print_kernel_table(const std::vector<TimedLaunch> &launches, const Ceilings &ceilings);

// The launches end to end, in the Trace Event format that Perfetto and Chrome open.
void write_trace(const std::filesystem::path &file, const std::vector<TimedLaunch> &launches);

}  // namespace frit::cli
