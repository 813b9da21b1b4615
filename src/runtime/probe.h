#pragma once

#include <cstdint>

#include "frit/runtime.h"

// How `frit bench --kernels` and `frit verify` reach the single launches of an artifact. It is no
// part of the C interface, and any change to it takes a new `probe_version`.

namespace frit::runtime {

// Given this in place of FRIT_API_VERSION, NAME_api returns a ProbeTable.
constexpr uint32_t probe_version = 0x70000001;

// It is valid until the context is next used.
struct LaunchView {
  const char *symbol = nullptr;
  bool is_skipped = false;
  uint32_t argument_count = 0;
  uint32_t dimension_count = 0;
  void *const *arguments = nullptr;     // the kernel's inputs, then its outputs
  const int64_t *dimensions = nullptr;  // the values of the kernel's symbols, in order of name
};

struct ProbeTable {
  // Does all that `run` does before it launches. The functions below refer to this call.
  int (*bind)(frit_context *context, const frit_call *call, frit_error *error);
  // Returns false past the last launch.
  bool (*describe)(frit_context *context, uint32_t launch, LaunchView *view);
  // Runs these launches, in this order, as one job on the default stream.
  int (*run)(frit_context *context, const uint32_t *launches, uint32_t count, frit_error *error);
};

}  // namespace frit::runtime
