#pragma once

#include <string>
#include <vector>

#include "harness/description.h"
#include "host/probe.h"
#include "reference/interpreter.h"

namespace frit::tools {

// One launch against the reference, which was given the very inputs that the launch had. So an
// error here is the kernel's own.
struct LaunchCheck {
  size_t number = 0;  // from 1, as `frit explain` counts
  std::string symbol;
  std::vector<std::string> layers;
  double error = 0;
  bool makes_nan = false;  // from inputs that have none, whether or not the reference does too
};

// Runs a call one launch at a time, and stops after the first whose error passes `tolerance`.
// `settings` holds what the reference needs besides tensors.
std::vector<LaunchCheck> check_launches(host::Probe &probe, const Description &artifact,
                                        const Description::Entry &entry, const Arguments &settings,
                                        double tolerance);

}  // namespace frit::tools
