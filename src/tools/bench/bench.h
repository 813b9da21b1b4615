#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "bench/ceilings.h"
#include "harness/inputs.h"

namespace frit::tools {

struct BenchOptions {
  int threads = 0;  // or 0, for as many as any call would have
  bool lists_kernels = false;
  std::filesystem::path trace;  // or empty, for none
};

struct TimedLaunch {
  std::string symbol;
  std::vector<std::string> layers;
  Work work;
  double microseconds = 0;
  SymbolValues dims;
  size_t position = 0;  // among its entry's, of which a call may skip some
};

struct Measurement {
  Description artifact;
  uint32_t entry = 0;
  Tensors inputs;
  bool has_made_up_weights = false;
  int threads = 0;                    // 0 on a GPU
  std::vector<double> microseconds;   // of each call, sorted
  std::vector<TimedLaunch> launches;  // for a list of kernels or a trace
  std::optional<Ceilings> ceilings;   // for a list of kernels
};

// Times calls of an artifact, and writes the trace if one is asked for.
Measurement bench(Description artifact, const CallOptions &call, const BenchOptions &options);

}  // namespace frit::tools
