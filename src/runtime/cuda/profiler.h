#pragma once

#include <string>

// Tells NVIDIA's profilers which layers a launch computes, by NVTX.

namespace frit::runtime::cuda {

// Whether a profiler that listens to NVTX started this process.
bool is_profiled();

// What is launched while this exists has the label. With no profiler, it does nothing.
class ProfiledRange {
 public:
  explicit ProfiledRange(const std::string &label);
  ProfiledRange(const ProfiledRange &) = delete;
  ProfiledRange &operator=(const ProfiledRange &) = delete;
  ~ProfiledRange();
};

}  // namespace frit::runtime::cuda
